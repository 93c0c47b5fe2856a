#!/bin/bash
# Process 1 of a guest: sets up its files and network, then runs its ranks as the host tells it to.
#
# On the control port the host says "start", "signal NAME" and "finish"; the guest says "ready",
# "setup-failed STATUS" and "exit RANK STATUS". If this script fails, the guest stops and the host shows
# its console.
#
# The lower-case variables that nothing here assigns come from the job file.
# shellcheck disable=SC2154
set -eu

readonly STATE=/dev/rig
readonly ROOT_PORT=29400
# Large enough for RoCE's largest packets; under emulation the cost is per packet.
readonly LINK_MTU=9000
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

# shellcheck source=/dev/null
source "$STATE/job"

address_of() {
    local link=$1 index=$2
    echo "10.77.$link.$((index + 1))"
}

mount_files() {
    mkdir -p /dev/shm /dev/pts /lib/modules
    mount -t tmpfs shm /dev/shm
    mount -t devpts terminals /dev/pts
    mount --bind "$modules" /lib/modules
    ln -s /proc/self/fd /proc/self/fd/0 /proc/self/fd/1 /proc/self/fd/2 /dev
    mv /dev/0 /dev/stdin
    mv /dev/1 /dev/stdout
    mv /dev/2 /dev/stderr
    for index in "${!shares[@]}"; do
        mkdir -p "${shares[index]}"
        mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,cache=mmap \
            "share$index" "${shares[index]}"
    done
}

port_named() {
    local port name
    # The ports appear a moment after their driver has loaded. The host's deadline bounds this wait.
    while true; do
        for port in /sys/class/virtio-ports/*; do
            if read -r name <"$port/name" && [[ $name == "$1" ]]; then
                echo "/dev/${port##*/}"
                return
            fi
        done
        sleep 0.05
    done
}

# A port can be opened only once, so ranks get pipes: those can be opened again as /dev/stdout.
open_ports() {
    exec {control}<>"$(port_named control)" {out_port}>"$(port_named stdout)" {err_port}>"$(port_named stderr)"
    exec {out}> >(exec cat >&"$out_port")
    out_relay=$!
    exec {err}> >(exec cat >&"$err_port" {out}>&-)
    err_relay=$!
}

name_hosts() {
    echo "host$host" >/proc/sys/kernel/hostname
    rm -f /etc/hosts
    {
        echo "127.0.0.1 localhost"
        echo "::1 localhost"
        for ((index = 0; index < hosts; index++)); do
            echo "$(address_of 0 "$index") host$index"
        done
    } >/etc/hosts
}

# With several peers a link has a card for each, and a bridge over them takes the link's name.
# Its ports are isolated from each other, or broadcasts would circle for ever.
bridge_commands() {
    local peers=$((hosts - 1)) card
    for ((card = 0; card < links * peers; card++)); do
        echo "link set eth$card name cable$card mtu $LINK_MTU"
        ((card % peers)) || echo "link add eth$((card / peers)) type bridge"
        echo "link set cable$card master eth$((card / peers)) up"
        echo "link set cable$card type bridge_slave isolated on"
    done
}

bring_up_links() {
    # Without duplicate detection an IPv6 address is usable at once.
    echo 0 | tee /proc/sys/net/ipv6/conf/*/accept_dad >/dev/null
    {
        echo "link set lo up"
        ((hosts <= 2)) || bridge_commands
        for ((link = 0; link < links; link++)); do
            echo "link set eth$link mtu $LINK_MTU up"
            echo "address add $(address_of "$link" "$host")/24 dev eth$link"
            echo "address add fd77:$link::$((host + 1))/64 dev eth$link"
        done
    } | ip -batch -
    for ((link = 0; link < links; link++)); do
        until [[ $(<"/sys/class/net/eth$link/carrier") == 1 ]]; do sleep 0.05; done
    done
}

make_rxe_devices() {
    # Some kernels have the checksum built in or need none, and then there is no such module.
    modprobe --quiet crc32_generic || true
    modprobe --all rdma_rxe rdma_ucm
    for ((link = 0; link < links; link++)); do
        rdma link add "rxe$link" type rxe netdev "eth$link"
    done
    # udev would do this, so that any user may use RDMA.
    chmod a+rw /dev/infiniband/*
}

# Becomes the given program, in a session of its own with the caller's environment and none of our ports.
become() {
    cd "$folder"
    exec </dev/null >&"$out" 2>&"$err" {control}>&- {out_port}>&- {err_port}>&- {out}>&- {err}>&-
    exec setsid env --ignore-environment --default-signal "${environment[@]}" "$@"
}

run_setups() {
    local setup
    for setup in "${setups[@]}"; do
        (become /bin/bash -ec "exec >&2; PATH+=:$PATH; $setup" setup) || return
    done
}

run_rank() {
    local rank=$1 status=0
    # The shell in between keeps env from taking a command with "=" in its name for a variable.
    become "XYLEM_RANK=$rank" "XYLEM_SIZE=$size" "XYLEM_ROOT=$(address_of 0 0):$ROOT_PORT" \
        "XYLEM_TOKEN=$token" /bin/sh -c 'exec "$@"' xylem-rig "${command[@]}" &
    echo $! >"$STATE/rank$rank.pid"
    wait $! || status=$?
    echo "exit $rank $status" >&"$control"
}

signal_ranks() {
    local file
    for file in "$STATE"/rank*.pid; do
        kill -s "$1" -- "-$(<"$file")" || true
    done
}

print_counters() {
    local device counters
    for device in /sys/class/infiniband/*; do
        counters=$device/ports/1/hw_counters
        if [[ -e $counters/sent_pkts ]]; then
            echo "# host$host ${device##*/}" \
                "sent_pkts $(<"$counters/sent_pkts") rcvd_pkts $(<"$counters/rcvd_pkts")"
        fi
    done
}

# Ends whatever still holds the pipes, so that the relays reach their end and no output is lost.
finish() {
    local process
    exec {out}>&- {err}>&-
    while [[ -e /proc/$out_relay || -e /proc/$err_relay ]]; do
        for process in /proc/[0-9]*; do
            case ${process#/proc/} in
            1 | "$out_relay" | "$err_relay") ;;
            *) kill -KILL "${process#/proc/}" 2>/dev/null || true ;;
            esac
        done
        sleep 0.02
    done
    sync
    ((!show_counters)) || print_counters >&"$out_port"
    printf '\0%s' "$end_mark" >&"$out_port"
    printf '\0%s' "$end_mark" >&"$err_port"
}

obey_host() {
    local order argument rank
    while read -r -u "$control" order argument; do
        case $order in
        start) for rank in "${ranks[@]}"; do run_rank "$rank" & done ;;
        signal) signal_ranks "$argument" ;;
        finish) finish ;;
        esac
    done
}

mount_files
modprobe --all virtio_console virtio_net
open_ports
name_hosts
bring_up_links
((!make_rxe)) || make_rxe_devices
echo 2 >/proc/sys/kernel/randomize_va_space
ulimit -l unlimited -n 65536
if run_setups; then
    echo ready >&"$control"
else
    echo "setup-failed $?" >&"$control"
fi
obey_host
