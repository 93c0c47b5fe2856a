# shellcheck shell=bash
# tools/dev bench: builds xylem and hands over to the benchmark's driver.

# With no case named, all of them run.
names_a_torch_case() {
    local named=false
    while (($# > 0)); do
        case $1 in
        torch* | long-link) return 0 ;;
        --*=*) ;;
        --*) shift ;;
        *) named=true ;;
        esac
        shift || break
    done
    ! $named
}

dev_bench() {
    local driver=(python3 tools/bench/bench.py --build "$BUILDS/release" --cache "$CACHE/peers" --started-in "$OLDPWD")
    if [[ ! ${1:-} =~ ^(-h|--help)$ ]]; then
        require build mpi rig bench
        build release
        if names_a_torch_case "$@"; then
            require_pytorch
            build_torch_backend
            export TORCH_PYTHON=$TORCH_BUILD/env/bin/python
        fi
    fi
    exec "${driver[@]}" "$@"
}
