#!/bin/sh
# Prints a job for each pair of an operating system and a test program.
set -eu
while read -r os; do
    while read -r program; do
        cat <<JOB
{"name": "$program-$os",
 "require": ["'$os' in oses", "'$program' in programs"],
 "prefer": "booted == '$os'",
 "prefer_wait": "10m",
 "timeout": "2h",
 "input": "run-test.sh",
 "command": ["sh", "run-test.sh", "$os", "$program"]}
JOB
    done <programs.txt
done <oses.txt
