# shellcheck shell=bash
# Messages, progress, privileges and build folders, for every part of tools/dev.

readonly EXIT_USAGE=2
readonly BUILDS=build-dev
readonly PROGRESS_SECONDS_IN_LOG=10
readonly CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/xylem
readonly CUDA_PACKAGE=nvidia-cuda-runtime==13.0.96
readonly CUDA_INCLUDE=$CACHE/cuda/packages/nvidia/cu13/include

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

# Passes its input on, and shows the time and the latest line on standard error: in place on a terminal, and now
# and then in a log. A short step shows nothing.
show_progress() {
    local piece line='' latest='' status start=$SECONDS pause=$PROGRESS_SECONDS_IN_LOG width=110 layout='%s\n'
    if [[ -t 2 && ${TERM:-dumb} != dumb ]]; then
        pause=1 width=$(($(tput cols || echo 80) - 1)) layout='\r%s\e[K'
    fi
    local shown=$start
    while true; do
        IFS= read -r -t 1 piece && status=0 || status=$?
        line+=$piece
        ((status != 1)) || break
        if ((status == 0)); then
            printf '%s\n' "$line"
            latest=${line:-$latest} line=''
        fi
        if ((SECONDS - shown >= pause && SECONDS - start > 1)); then
            shown=$SECONDS piece="  $((SECONDS - start)) s  ${latest//[[:cntrl:]]/ }"
            # shellcheck disable=SC2059 # the layout is one of the two above
            printf "$layout" "${piece:0:width}" >&2
        fi
    done
    printf '%s' "$line"
    ((pause > 1 || shown == start)) || printf '\r\e[K' >&2
}

# Prints all that a command prints, errors included, and shows its progress.
with_progress() {
    "$@" 2>&1 | show_progress
}

# Shows a command's progress, and its output only if it fails.
quietly() {
    local output
    output=$(with_progress "$@") && return
    printf '%s\n' "$output" >&2
    return 1
}

# NVIDIA's own package of the runtime holds cuda.h, which is all that a build needs.
require_cuda_header() {
    [[ -f $CUDA_INCLUDE/cuda.h ]] && return
    echo "installing $CUDA_PACKAGE in $CACHE/cuda"
    { quietly python3 -m venv --clear "$CACHE/cuda" &&
        quietly "$CACHE/cuda/bin/pip" install --no-deps --target "$CACHE/cuda/packages" "$CUDA_PACKAGE"; } ||
        die "could not install $CUDA_PACKAGE"
}

# configure NAME: makes the build folder $BUILDS/NAME, unless it is there with the right options.
configure() {
    local folder=$BUILDS/$1 options=(-Dverbs=enabled -Dlibfabric=enabled)
    local strict=(-Dtests=enabled -Dwerror=true)
    case $1 in
    release) options+=(-Dtests=disabled) ;;
    test) options+=("${strict[@]}") ;;
    coverage) options+=("${COVERAGE_OPTIONS[@]}") ;;
    asan) options+=("${strict[@]}" "-Db_sanitize=address,undefined" -Db_lundef=false -Doptimization=1) ;;
    tsan)
        options+=("${strict[@]}" -Db_sanitize=thread -Db_lundef=false -Doptimization=1)
        # gcc warns that ThreadSanitizer ignores fences. That can add a report, but never hide one.
        options+=("-Dc_args=-Wno-tsan -Wno-unknown-warning-option")
        ;;
    esac
    if [[ $1 != release ]]; then
        require_cuda_header
        options+=(-Dcuda=enabled "-Dcuda-include=$CUDA_INCLUDE")
    fi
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
