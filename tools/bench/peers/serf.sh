#!/bin/bash
# Serf, with its LAN profile. Its log is read, since event handlers would add its coalescing.
PEER=serf READY='agent running' JOINED='EventMemberJoin: %s ' DIED='EventMemberFailed: %s '
# shellcheck source=tools/bench/peers/membership.sh
. "$(dirname "$0")/membership.sh"

install_peer() { has serf || apt_install serf; }
peer_version() { package_version serf 2>/dev/null || serf version | sed -n 1p; }
start_peer() { :; }

rpc_address() { address $((5000 + $1)); }

run_node() {
    local join=()
    (($1 == 0)) || join=(-join "$(address 0)")
    exec setsid serf agent -profile lan -node "n$1" -bind "$(address "$1")" \
        -rpc-addr "$(rpc_address "$1")" "${join[@]}"
}

states() {
    serf members -rpc-addr "$(rpc_address "$1")" | awk '{ sub("failed", "dead"); print $1, $3 }'
}

main "$@"
