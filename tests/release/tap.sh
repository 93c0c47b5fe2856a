# shellcheck shell=bash
# Reports shell commands as TAP cases.

cases=0

# check NAME COMMAND...
check() {
    "${@:2}" >&2 || printf 'not '
    echo "ok $((++cases)) - $1"
}

skip_unless_installed() {
    command -v "$1" >/dev/null && return
    echo "1..0 # SKIP $1 is missing"
    exit
}

finish() {
    echo "1..$cases"
}
