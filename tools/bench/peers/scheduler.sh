# shellcheck shell=bash
# The metrics of a scheduler. Its script sets DAEMONS (a pattern for its processes' names) and JOBS
# (the tasks in a batch), and defines submit_batch COUNT, submit_one, submit_stamp, is_idle and
# succeeded (the tasks that have ended well so far).
METRICS="idle latency throughput submit"
BENCH=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
# shellcheck source=tools/bench/peers/lib.sh
. "$BENCH/peers/lib.sh"
IDLE_S=${IDLE_S:-20}
LATENCY_SAMPLES=10
SUBMIT_COMMANDS=100
SETTLE_S=5

# The first job waits for timers of the start.
warm_up() {
    submit_batch 1
    await 0.1 is_idle
}

measure_throughput() {
    local run began ended before
    warm_up
    for ((run = 0; run < RUNS; run++)); do
        before=$(succeeded)
        now began
        submit_batch "$JOBS"
        await 0.1 is_idle
        now ended
        (($(succeeded) - before == JOBS)) || die "not all $JOBS tasks succeeded"
        say throughput "$(calc "$JOBS * 1e6 / ($ended - $began)")" tasks/s
    done
}

measure_latency() {
    local sample began
    # shellcheck disable=SC2016 # the task expands it
    printf '#!/bin/sh\ndate +%%s%%N >"$1"\n' >stamp.sh
    chmod 755 stamp.sh
    warm_up
    for ((sample = 0; sample < LATENCY_SAMPLES; sample++)); do
        rm -f stamp
        sleep "0.$((RANDOM % 900 + 100))" # so as not to lock on to a timer
        now began
        submit_stamp
        await 0.05 test -s stamp
        say latency "$(calc "$(($(<stamp) / 1000 - began)) / 1e3")" ms
        await 0.1 is_idle
    done
}

measure_submit() {
    local run command began ended
    warm_up
    for ((run = 0; run < RUNS; run++)); do
        await 0.1 is_idle
        now began
        for ((command = 0; command < SUBMIT_COMMANDS; command++)); do submit_one; done
        now ended
        say submit "$(calc "$SUBMIT_COMMANDS * 1e6 / ($ended - $began)")" commands/s
    done
}

cpu_s() { # PID...: by the same clock as for Shoal
    PYTHONPATH=$BENCH /usr/bin/python3 -B -c \
        'import agents, sys; print(sum(agents.own_cpu_s(int(pid)) for pid in sys.argv[1:]))' "$@"
}

measure_idle() {
    local pids pid before began ended
    sleep $SETTLE_S
    mapfile -t pids < <(pgrep "$DAEMONS") # it sees only this namespace
    ((${#pids[@]})) || die "no daemon is running"
    before=$(cpu_s "${pids[@]}")
    now began
    sleep "$IDLE_S"
    now ended
    say idle-cpu "$(calc "($(cpu_s "${pids[@]}") - $before) * 1e8 / ($ended - $began)")" %
    for pid in "${pids[@]}"; do cat "/proc/$pid/smaps_rollup"; done >memory
    say idle-memory "$(awk '$1 == "Pss:" { kib += $2 } END { print kib / 1024 }' memory)" MiB
}
