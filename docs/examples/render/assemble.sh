#!/bin/sh
# Joins the frames, in order.
set -eu
cat frames/*.txt >film.txt
