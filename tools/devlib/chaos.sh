# shellcheck shell=bash
# tools/dev chaos: builds the chaos run and starts it, here or in a guest with soft-RoCE.

dev_chaos() {
    local transport="" hosts="" options=()
    while (($# > 0)); do
        case $1 in
        --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
        --rounds | --seed | --jobs | --timeout | --transport)
            (($# > 1)) || misuse "$1 needs a value"
            if [[ $1 == --transport ]]; then transport=${2,,}; else options+=("$1" "$2"); fi
            shift 2
            ;;
        --hosts)
            hosts=yes options+=("$1")
            shift
            ;;
        *) misuse "chaos has no option '$1'" ;;
        esac
    done
    local groups=(build test) launcher=()
    if [[ -n $hosts ]]; then
        [[ -z $transport ]] || misuse "--hosts takes no --transport: it uses shm within a host and libfabric between"
        export XYLEM_PROVIDER=tcp
    fi
    case ${transport:=shm} in
    shm) ;;
    libfabric) export XYLEM_PROVIDER=${XYLEM_PROVIDER:-tcp} ;;
    verbs) groups+=(rig) ;;
    *) misuse "there is no transport '$transport'; choose shm, libfabric or verbs" ;;
    esac
    require "${groups[@]}"
    build test
    if [[ $transport == verbs && -z ${FAULTS_ADDRESS:-} ]]; then
        prepare_rig "$BUILDS/test"
        launcher=("$BUILDS/test/tools/rig/xylem-rig" --env FAULTS_ADDRESS=10.77.0.1 --)
        options=(--jobs 1 --timeout 10 "${options[@]}")
    fi
    XYLEM_TRANSPORT=$transport${hosts:+,libfabric} exec "${launcher[@]}" "$BUILDS/test/tests/faults/chaos-run" "${options[@]}"
}
