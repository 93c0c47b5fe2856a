# shellcheck shell=bash
# tools/dev demo: a checked all-reduce benchmark over each transport.

show() {
    printf '$ %s\n' "$*"
    env "$@"
}

dev_demo() {
    (($# == 0)) || misuse "demo takes no arguments"
    require build rig
    build release
    local tools=$PWD/$BUILDS/release/tools
    PATH=$tools/run:$tools/rig:$tools/perf:$PATH

    heading "Shared memory"
    show XYLEM_TRANSPORT=shm xylem-run -n 2 -- xylem-perf allreduce -b 8 -e 16M -f 8

    heading "libfabric, over TCP"
    show XYLEM_TRANSPORT=libfabric XYLEM_PROVIDER=tcp xylem-run -n 2 -- xylem-perf allreduce -b 8 -e 16M -f 8

    heading "Verbs, over soft-RoCE between two emulated hosts (the times are the emulator's)"
    prepare_rig "$BUILDS/release"
    show XYLEM_TRANSPORT=verbs xylem-rig --hosts 2 -n 4 --counters -- \
        xylem-perf allreduce -b 8 -e 2M -f 8 -n 3 -w 1
}
