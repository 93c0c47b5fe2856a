# shellcheck shell=bash
# Messages, privileges and build folders, for every part of tools/dev.

readonly EXIT_USAGE=2
readonly BUILDS=build-dev
# shellcheck disable=SC2034 # other parts use it
readonly CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/xylem

# An ordinary user's PATH leaves out where rdma, modprobe and nft live.
PATH=$PATH:/usr/sbin:/sbin

heading() {
    printf '\n== %s\n' "$*"
}

complain() {
    printf 'tools/dev: %s\n' "$*" >&2
}

die() {
    complain "$@"
    exit 1
}

misuse() {
    complain "$*; see tools/dev --help"
    exit "$EXIT_USAGE"
}

have() {
    command -v "$1" >/dev/null
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif have sudo; then
        sudo "$@"
    else
        die "there is no sudo here; run this as root, and try again: $*"
    fi
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    printf '%s\n' "$output" >&2
    return 1
}

# configure NAME: makes the build folder $BUILDS/NAME, unless it is there with the right options.
configure() {
    local folder=$BUILDS/$1 options=(-Dverbs=enabled -Dlibfabric=enabled)
    local strict=(-Dtests=enabled -Dwerror=true)
    case $1 in
    release) options+=(-Dtests=disabled) ;;
    test) options+=("${strict[@]}") ;;
    asan) options+=("${strict[@]}" "-Db_sanitize=address,undefined" -Db_lundef=false -Doptimization=1) ;;
    tsan)
        options+=("${strict[@]}" -Db_sanitize=thread -Db_lundef=false -Doptimization=1)
        # gcc warns that ThreadSanitizer ignores fences. That can add a report, but never hide one.
        options+=("-Dc_args=-Wno-tsan -Wno-unknown-warning-option")
        ;;
    esac
    if [[ -f $folder/options && $(<"$folder/options") == "${options[*]}" ]]; then
        quietly ninja -C "$folder" build.ninja
        return
    fi
    rm -rf "$folder"
    quietly meson setup "$folder" "${options[@]}" && echo "${options[*]}" >"$folder/options"
}

build() {
    echo "building in $BUILDS/$1"
    configure "$1" && quietly ninja -C "$BUILDS/$1"
}
