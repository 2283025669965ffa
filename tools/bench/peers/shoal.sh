#!/bin/bash
# Shoal's side of the comparison with Serf. SHOAL_BINARY names the program.
PEER=shoal READY='ready: ' JOINED='member %s (.*) joined' DIED='member %s (.*) is dead' ROOTLESS=yes
SHOAL=$(realpath -m "${SHOAL_BINARY:-$(dirname "$0")/../../../build/shoal}")
# shellcheck source=tools/bench/peers/membership.sh
. "$(dirname "$0")/membership.sh"

install_peer() { [[ -x $SHOAL ]] || die "there is no $SHOAL: run tools/build"; }
peer_version() { "$SHOAL" --version | cut -d ' ' -f 2; }
start_peer() { "$SHOAL" keygen >key; }

run_node() {
    local join=()
    (($1 == 0)) || join=(--join "$(address 0)")
    exec setsid "$SHOAL" agent --name "n$1" --data-dir "$DIR/n$1" --key-file key --cgroup off \
        --listen "$(address "$1")" "${join[@]}"
}

states() {
    "$SHOAL" nodes --socket "$DIR/n$1/agent.sock" |
        awk 'NR > 1 { print $1, $2 }'
}

main "$@"
