# shellcheck shell=bash
# tools/dev bench: builds xylem and hands over to the benchmark's driver.

dev_bench() {
    local driver=(python3 tools/bench/bench.py --build "$BUILDS/release" --cache "$CACHE/peers" --started-in "$OLDPWD")
    if [[ ! ${1:-} =~ ^(-h|--help)$ ]]; then
        require build mpi rig bench
        build release
    fi
    exec "${driver[@]}" "$@"
}
