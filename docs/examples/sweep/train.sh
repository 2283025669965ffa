#!/bin/sh
# Trains with the line of parameters.txt that this task's index names. The attempt is the seed.
set -eu
read -r rate batch <<LINE
$(head -n "$SHOAL_TASK_INDEX" parameters.txt | tail -n 1)
LINE
echo "rate $rate, batch $batch, seed $SHOAL_ATTEMPT, on GPU $CUDA_VISIBLE_DEVICES of $SHOAL_NODE"
sleep 1 # the real training goes here
if [ "$rate" = 1 ] && [ "$SHOAL_ATTEMPT" = 1 ]; then
    echo "diverged" >&2
    exit 1
fi
loss=$((10 + (SHOAL_TASK_INDEX - 4) * (SHOAL_TASK_INDEX - 4))) # made up
mkdir -p results
echo "$loss is the loss with rate $rate and batch $batch" >"results/$SHOAL_TASK_INDEX.txt"
