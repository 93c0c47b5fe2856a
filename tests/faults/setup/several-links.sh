# shellcheck shell=bash
# The cases of awkward-networks in which a job has several links. Each leaves the links as it found them.
# shellcheck disable=SC2317,SC2154,SC2034 # that script calls them, and sets and reads the variables

packets_sent() {
    cat "/sys/class/infiniband/rxe$1/ports/1/hw_counters/sent_pkts"
}

# A sum of 4 MiB is 1,024 packets each way, and both links must carry a fair part: stripes LINK_COUNT DEVICES
stripes() {
    local first second
    first=$(packets_sent 1) second=$(packets_sent 2)
    XYLEM_DEVICES=$2 rank join "links=$1" sum=4096 || return
    first=$(($(packets_sent 1) - first)) second=$(($(packets_sent 2) - second))
    echo "sent $first and $second packets" >>"$log"
    ((first > 200 && second > 200))
}

in_opposite_order() {
    if ((RIG_HOST == 0)); then echo rxe1,rxe2; else echo rxe2,rxe1; fi
}

# Runs a case under rules for arriving packets, and adds their counters to its log: under RULES COMMAND...
under() {
    local status=0
    nft -f - <<<"table inet links {
        set begun { type inet_service; flags dynamic; }
        set outage { type inet_service; flags dynamic, timeout; }
        chain arriving { type filter hook input priority 0; $1; }
    }" || return
    "${@:2}" || status=$?
    nft 'list table inet links' >>"$log"
    nft 'delete table inet links'
    return $status
}

# A rank's links for the caller's calls. Those that timed the network come before its account of its ring.
links_of() {
    sed -n "/rank $1: ring: from/,\$ { /rank $1 reaches/p }" "$log"
}

await_saying() {
    for _ in {1..450}; do
        ! says "$1\|^failed\|^broken" || return 0
        sleep 0.2
    done
}

# Host 1's kernel starts the outage in the midst of the sum, and ends it on time however busy the guest is.
three_queue_pairs_on_each_of_two_links_share_the_load_and_outlast_a_second_of_total_loss() {
    local roce="iifname { eth1, eth2 } udp dport 4791 ip daddr { 10.77.1.2, 10.77.2.2 }"
    XYLEM_QUEUE_PAIRS=3 under "$roce quota over 500 kbytes udp dport != @begun \
            add @outage { udp dport timeout 1s } add @begun { udp dport }
        $roce udp dport @outage counter drop" stripes 6 "$(in_opposite_order)" || return
    (($(links_of "$RIG_HOST" | grep -c 'from rxe2:1 to its rxe2:1') == 3)) &&
        { ((RIG_HOST == 0)) || says 'counter packets [1-9]'; }
}

a_link_that_answers_after_pairing_has_ended_is_still_used() {
    local roce="iifname eth2 udp dport 4791 ip daddr 10.77.2.2"
    under "$roce udp dport != @begun add @outage { udp dport timeout 3s } add @begun { udp dport }
        $roce udp dport @outage counter drop" stripes 2 rxe1,rxe2 &&
        { ((RIG_HOST == 1)) || says 'without the link from rxe2:1 to its rxe2:1, which is silent'; }
}

# Of a port's addresses, the lowest is used.
isolated_links_in_one_subnet_pair_by_probing() {
    local status=0
    ip -batch - <<<"address add 10.7.0.1$own/24 dev eth1"$'\n'"address add 10.7.0.2$own/24 dev eth2"
    stripes 2 "$(in_opposite_order)" && says '(10.7.0.2' && says 'from rxe2:1 to its rxe2:1' || status=$?
    ip -batch - <<<"address delete 10.7.0.1$own/24 dev eth1"$'\n'"address delete 10.7.0.2$own/24 dev eth2"
    return $status
}

libfabric_stripes_over_its_adapters() {
    XYLEM_TRANSPORT=libfabric XYLEM_PROVIDER=verbs stripes 2 "$(in_opposite_order)"
}

# Both communicators outlive the wait for the dead end.
use_all_ports() {
    { ((RIG_HOST == 1)) || await_saying 'without the link'; } |
        XYLEM_DEVICES='' rank join links=3 join links=3 sum=1024 await sleep=1 sum=1
}

every_port_is_used_by_default_and_a_dead_end_is_named_once() {
    under 'iifname eth3 udp dport 4791 drop' use_all_ports || return
    (($(grep -c warning "$log") == 1 - RIG_HOST)) &&
        { ((RIG_HOST == 1)) || says 'without the link from rxe3:1 to its rxe3:1, which is silent'; }
}

plain_memory_on_four_links_is_registered_at_most_twice_a_call() {
    XYLEM_DEVICES='' rank join links=4 registrations=2048 && says '^[012] registrations a call'
}

# Each rank has one peer on the other host, and one on its own.
ranks_that_share_a_host_take_two_of_its_four_links_each() {
    local number job jobs=() links status=0
    for number in $((2 * RIG_HOST)) $((2 * RIG_HOST + 1)); do
        XYLEM_TRANSPORT=shm,verbs XYLEM_DEVICES='' XYLEM_SIZE=4 XYLEM_RANK=$number XYLEM_ALGORITHM=hierarchical \
            rank join sum=512 links=3 sum=1 &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do
        wait "$job" || status=1
    done
    links=$(links_of $((2 * RIG_HOST + 1)))
    ((status == 0)) && [[ $links == *'from rxe3:1 to its rxe3:1'* && $links != *'from rxe'[01]* ]]
}

cases_with_all_links=(
    plain_memory_on_four_links_is_registered_at_most_twice_a_call
    ranks_that_share_a_host_take_two_of_its_four_links_each
)

cases_with_several_links=(
    three_queue_pairs_on_each_of_two_links_share_the_load_and_outlast_a_second_of_total_loss
    a_link_that_answers_after_pairing_has_ended_is_still_used
    isolated_links_in_one_subnet_pair_by_probing
    libfabric_stripes_over_its_adapters
    every_port_is_used_by_default_and_a_dead_end_is_named_once
)
