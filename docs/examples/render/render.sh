#!/bin/sh
# Renders the frames of this task's chunk. In each, the scene has moved one column.
set -eu
sleep 1 # a real renderer loads the scene here, once for the whole chunk
mkdir -p frames
for frame in $(seq "$SHOAL_CHUNK_FIRST" "$SHOAL_CHUNK_LAST"); do
    number=$(printf %02d "$frame")
    printf "%s%${frame}s%s\n" "$number" "" "$(cat scene.txt)" >"frames/$number.txt"
done
