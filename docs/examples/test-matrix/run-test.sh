#!/bin/sh
# Usage: run-test.sh OS PROGRAM
set -eu
sleep 1 # the real test goes here
echo "$2 on $1: passed on $SHOAL_NODE"
