# shellcheck shell=bash
# How long it takes until all of MEMBERS nodes have seen one join, and crash. Shoal and Serf are both
# measured by this code, from their own log lines, which are stamped as they arrive.
#
# A killed node is a loud crash, since the kernel refuses its ports, and Shoal makes use of that. A
# frozen one is silent, like a machine that has lost power.
#
# The script sets READY, JOINED and DIED (patterns for its log, where %s is a name), and defines
# run_node NUMBER, which joins through node 0, and states NUMBER, which prints that node's view as
# lines of NAME STATE. Each node gets a session, so that the kernel shares the CPU out among them.
METRICS=membership
# shellcheck source=tools/bench/peers/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
MEMBERS=${MEMBERS:-32}
SETTLE_S=6 # Shoal logs only ten changes in 5 s

address() { echo "127.0.0.1:$((20000 + $1))"; }

stamp_lines() {
    local line
    while read -r line; do echo "${EPOCHREALTIME/./} $line"; done
}

add_node() { # NUMBER
    run_node "$1" > >(stamp_lines >"n$1.log") 2>&1 </dev/null &
    PIDS[$1]=$!
    disown
}

# The witnesses are the MEMBERS - 1 nodes that stay.
all_list() { # PATTERN COUNT
    local node
    for ((node = 0; node < MEMBERS - 1; node++)); do
        [[ $(states $node | grep -c "$1") == "$2" ]] || return 1
    done
}

all_logged() { [[ $(grep -l "$1" "${LOGS[@]}" | wc -l) == "${#LOGS[@]}" ]]; }

report_spread() { # FIGURE LINE NUMBER BEGAN
    local line=${2/'%s'/n$3} last
    await 0.2 all_logged "$line"
    last=$(grep -h -m 1 "$line" "${LOGS[@]}" | sort -n | tail -n 1)
    say "$1" "$(calc "(${last%% *} - $4) / 1e6")" s
}

join_and_crash() { # NUMBER FIGURE SIGNAL
    local began pid
    now began
    add_node "$1"
    pid=${PIDS[$1]}
    report_spread join "$JOINED" "$1" "$began"
    await 0.02 grep -qs "$READY" "n$1.log"
    say newcomer "$(calc "($(grep -m 1 "$READY" "n$1.log" | cut -d ' ' -f 1) - $began) / 1e6")" s
    sleep "1.$((RANDOM % 900 + 100))" # so as not to lock on to a timer
    now began
    kill "-$3" "$pid"
    unset "PIDS[$1]"
    report_spread "$2" "$DIED" "$1" "$began"
    await 0.5 all_list "^n$1 dead" 1
    [[ $3 == KILL ]] || kill -KILL "$pid"
}

measure_membership() {
    local node run
    LOGS=()
    for ((node = 0; node < MEMBERS - 1; node++)); do
        add_node $node
        LOGS+=("n$node.log")
        await 0.02 grep -qs "$READY" "n$node.log"
        sleep 0.1
    done
    await 0.5 all_list ' alive' $((MEMBERS - 1))
    sleep $SETTLE_S
    for ((run = 0; run < RUNS; run++)); do
        join_and_crash $((node++)) kill KILL
        join_and_crash $((node++)) freeze STOP
    done
}
