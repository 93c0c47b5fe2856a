# shellcheck shell=bash
# tools/dev rxe: puts a soft-RoCE device on one of this host's Ethernet ports.

readonly ETHERNET_LINK_TYPE=1

rdma_device_on() {
    rdma link show 2>/dev/null | awk -v port="$1" '
        { for (i = 3; i < NF; i++) if ($i == "netdev" && $(i + 1) == port) { sub("/.*", "", $2); print $2; exit } }'
}

dev_rxe() {
    local port=${1:-} device ports
    ports=$(cd /sys/class/net && echo *)
    (($# == 1)) || misuse "rxe takes the name of one network port, of: $ports"
    [[ " $ports " == *" $port "* ]] || die "there is no network port '$port'; this host has: $ports"
    [[ $(<"/sys/class/net/$port/type") == "$ETHERNET_LINK_TYPE" ]] ||
        die "$port is not an Ethernet port, which soft-RoCE needs"
    require rxe

    device=$(rdma_device_on "$port" || true)
    if [[ -n $device ]]; then
        echo "$port already has the RDMA device $device"
    else
        device=rxe_$port
        as_root modprobe --all rdma_rxe rdma_ucm ||
            die "this kernel has no soft-RoCE (Ubuntu keeps it in linux-modules-extra-$(uname -r));" \
                "xylem-rig runs it in QEMU without one"
        as_root rdma link add "$device" type rxe netdev "$port" || die "could not add soft-RoCE to $port"
        echo "made $device on $port; it lasts until a reboot or 'rdma link delete $device'"
    fi
    [[ -n $(ip -oneline address show dev "$port" up scope global) ]] ||
        complain "$port is down or has no IP address, so $device cannot reach other hosts yet"
}
