# shellcheck shell=bash
# What the peers' scripts share. Each sets PEER and METRICS, defines install_peer, peer_version,
# start_peer and a measure_METRIC for each metric, and calls main.
#
#   PEER.sh install | [METRIC]...
#
# A peer runs in private namespaces, with only loopback and no cgroup file system, so nothing of it
# reaches the network, changes a cgroup or outlives the script. Each sample is printed as a line of
# PEER FIGURE VALUE UNIT. The status is 77 if the peer cannot be had here.
set -euo pipefail
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin
SLOTS=${SLOTS:-8}
RUNS=${RUNS:-3}
PREFIX=${PEERS_PREFIX:-${TMPDIR:-/tmp}/peers}
PATIENCE_S=120
PIDS=() # of the daemons that must keep running

die() { echo "$PEER: $*" >&2 && exit 1; }
skip() { echo "$PEER: $*" >&2 && exit 77; }
say() { echo "$PEER $*"; }
now() { printf -v "$1" %s "${EPOCHREALTIME/./}"; } # microseconds into $1, without a fork
calc() { awk "BEGIN { printf \"%.4f\n\", $1 }"; }
has() { command -v "$1" >/dev/null; }
package_version() { dpkg-query --show --showformat '${source:Upstream-Version}' "$@"; }

spawn() { # NAME COMMAND...
    "${@:2}" >"$DIR/$1.log" 2>&1 </dev/null &
    PIDS+=($!)
}

await() { # POLL_SECONDS COMMAND...
    local pid end=$((SECONDS + PATIENCE_S))
    until "${@:2}"; do
        for pid in "${PIDS[@]}"; do [[ -e /proc/$pid ]] || die "a daemon has ended"; done
        ((SECONDS < end)) || die "gave up waiting for: ${*:2}"
        sleep "$1"
    done
}

forbid_services() { # ROOT: packages that are installed there do not start theirs
    printf '#!/bin/sh\nexit 101\n' >"$1/usr/sbin/policy-rc.d"
    chmod +x "$1/usr/sbin/policy-rc.d"
}

apt_install() (
    if [[ ! -e /usr/sbin/policy-rc.d ]]; then
        trap 'rm /usr/sbin/policy-rc.d' EXIT
        forbid_services ''
    fi
    # One broken source fails the update, yet the others may have all that is needed.
    apt-get update -qq || true
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=120 "$@"
)

# Root runs what is in there, so it must not be a folder that another user made first.
claim_prefix() {
    mkdir -p "$PREFIX"
    [[ -O $PREFIX && ! -L $PREFIX ]] || die "$PREFIX is not root's: name another in PEERS_PREFIX"
}

prepare() {
    local status
    ((EUID == 0)) || [[ ${ROOTLESS:-} ]] ||
        skip "it needs root, to install packages and to make namespaces"
    set +e # a subshell whose status is tested would ignore set -e
    (
        set -e
        { has ip && has pgrep; } || apt_install iproute2 procps
        install_peer
    ) >&2
    status=$?
    set -e
    ((status == 0)) || skip "it could not be installed: see the messages above"
    ISOLATE=(unshare --net --uts --ipc --pid --mount-proc --kill-child)
    ((EUID == 0)) || ISOLATE+=(--user --map-root-user)
    "${ISOLATE[@]}" true || skip "this machine does not let us make namespaces"
}

# Nomad would otherwise make cgroups, and enable controllers in the machine's topmost one.
hide_cgroups() {
    local point
    while read -r point; do
        # In a user namespace they can only be covered.
        umount --lazy "$point" 2>/dev/null || mount -t tmpfs -o ro none "$point"
    done < <(findmnt --list --noheadings --output TARGET --types cgroup,cgroup2 | tac)
    umount --lazy /sys/fs/cgroup 2>/dev/null || true
}

finish() {
    local status=$?
    ((status == 0)) || find "$DIR" -maxdepth 1 -name '*.log' | sed -n 1,4p |
        xargs -r -d '\n' tail -v -n 5 >&2
    exit $status
}

run_inside() { # METRIC...
    local metric
    DIR=$PEERS_DIR
    trap finish EXIT
    hide_cgroups
    ip link set lo up
    hostname localhost
    cd "$DIR"
    chmod 755 .
    start_peer
    for metric in $METRICS; do # in this order, since the last may leave work behind
        [[ " ${*:-$METRICS} " != *" $metric "* ]] || "measure_$metric"
    done
}

main() {
    local metric
    for metric; do
        [[ $* == install || " $METRICS " == *" $metric "* ]] ||
            die "usage: ${0##*/} install | [METRIC]..., where the metrics are: $METRICS"
    done
    [[ "$SLOTS $RUNS ${JOBS:-1} ${IDLE_S:-1} ${MEMBERS:-1} " =~ ^([1-9][0-9]* ){5}$ ]] ||
        die "SLOTS, RUNS, JOBS, IDLE_S and MEMBERS must be whole numbers above 0"
    trap 'exit 130' INT TERM
    if [[ $$ == 1 && ${PEERS_DIR:-} ]]; then
        run_inside "$@"
        return
    fi
    prepare
    say version "$(peer_version)"
    [[ $* != install ]] || return 0
    DIR=$(mktemp -d -t shoal-bench.XXXXXX)
    trap 'rm -rf "$DIR"' EXIT
    PEERS_DIR=$DIR "${ISOLATE[@]}" bash "$0" "$@"
}
