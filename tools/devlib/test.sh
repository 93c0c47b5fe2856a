# shellcheck shell=bash
# tools/dev test: runs the suites stage by stage, and ends with one count of all their results.

readonly DEFAULT_STAGES=(host rig install torch)
# The inner loop. It has to stay under a minute on two cores.
readonly QUICK_TESTS=(
    conformance-shm-3 conformance-hostile-3 faults-shm nccl-hostile rails ranks-as-threads counts-shm
    core laps unexpected agreement corpus-channel corpus-mail includes calls names docs-links
)
readonly PYTEST_TIME_LIMIT=20m

# run_suites STAGE BUILD MESON_OPTION...: leaves a log for tally.py, which takes a missing one for a failure.
run_suites() {
    local stage=$1 folder=$BUILDS/$2 launcher=()
    # Older ThreadSanitizers cannot start in the wider random address space of newer kernels.
    if [[ $stage == tsan ]] && setarch --addr-no-randomize true 2>/dev/null; then
        launcher=(setarch --addr-no-randomize)
    fi
    rm -f "$folder/meson-logs/$stage.json"
    local status=0
    "${launcher[@]}" meson test -C "$folder" --no-rebuild --print-errorlogs --logbase "$stage" "${@:3}" ||
        status=1
    cp "$folder/meson-logs/$stage.json" "$BUILDS/results/$stage.json"
    return "$status"
}

stage_quick() {
    heading "Quick tests"
    build test && run_suites quick test "${QUICK_TESTS[@]}"
}

stage_host() {
    heading "Tests on this host"
    build test && run_suites host test --no-suite rig --no-suite native --no-suite gpu
}

# run_in_rig STAGE MESON_OPTION...
run_in_rig() {
    build test || return
    # Without a rig the tests report that themselves: as failures in CI, and as skips elsewhere.
    prepare_rig "$BUILDS/test" || true
    run_suites "$1" test "${@:2}"
}

stage_rig() {
    heading "Tests on soft-RoCE, in QEMU"
    run_in_rig rig --suite rig --no-suite rig-more
}

stage_rig-more() {
    heading "More tests on soft-RoCE, in QEMU"
    run_in_rig rig-more --suite rig-more
}

# run_pytest LOG_NAME PYTEST_ARGUMENT...
run_pytest() {
    timeout --foreground "$PYTEST_TIME_LIMIT" "$TORCH_BUILD/env/bin/python" -m pytest \
        --junit-xml "$BUILDS/results/$1.xml" "${@:2}" </dev/null
}

stage_torch() {
    heading "Tests of the PyTorch backend, from its wheel"
    local rig=tools/rig/xylem-rig rig_test=tests/torch/test_rig.py status=0
    build_torch_backend && configure test && quietly ninja -C "$BUILDS/test" "$rig" || return
    prepare_rig "$BUILDS/test" || true
    # The guest spends a minute of one processor on `import torch`, so the other tests run meanwhile.
    RIG=$PWD/$BUILDS/test/$rig run_pytest torch-rig "$rig_test" 2>&1 | {
        run_pytest torch tests/torch --ignore "$rig_test" || status=1
        cat && exit "$status"
    }
}

stage_asan() {
    heading "Tests under AddressSanitizer and UndefinedBehaviorSanitizer"
    build asan && UBSAN_OPTIONS=halt_on_error=1:abort_on_error=1:print_stacktrace=1 \
        ASAN_OPTIONS=abort_on_error=1 run_suites asan asan --no-suite rig --no-suite native --no-suite gpu
}

stage_tsan() {
    heading "Tests under ThreadSanitizer"
    build tsan && TSAN_OPTIONS=halt_on_error=1:abort_on_error=1 run_suites tsan tsan --suite threads
}

stage_native() {
    heading "Tests on this host's RDMA devices:" "$(cd /sys/class/infiniband && echo *)"
    build test && run_suites native test --suite native
}

stage_gpu() {
    heading "Tests on this host's GPU"
    local status=0
    build test && run_suites gpu test --suite gpu || status=1
    build_torch_backend && TEST_DEVICE=cuda run_pytest torch-gpu tests/torch/test_gpu_*.py && return "$status"
}

# Many tests mostly sleep, so the wheel is built in the time that they leave. Its stage reports a failure.
build_backend_meanwhile() {
    [[ -z ${backend_builder:-} ]] || return 0
    (
        trap - INT QUIT # a background job would outlive Ctrl-C
        chrt --idle --pid 0 "$BASHPID" && build_torch_backend
    ) </dev/null >/dev/null 2>&1 &
    backend_builder=$!
    trap await_backend EXIT
}

await_backend() {
    [[ -n ${backend_builder:-} ]] || return 0
    ! kill -0 "$backend_builder" 2>/dev/null || echo "waiting for the build in $BUILDS/torch"
    wait "$backend_builder" || true
    backend_builder=
}

dev_test() {
    local stage stages=("${@#--}") groups=(build test) logs=() torch_to_come="" needs_pytorch="" status=0
    (($# > 0)) || stages=("${DEFAULT_STAGES[@]}")
    for stage in "${stages[@]}"; do
        case $stage in
        quick | host | asan | tsan) ;;
        gpu) needs_pytorch=yes ;;
        rig | rig-more) groups+=(rig) ;;
        torch) groups+=(rig) torch_to_come=yes ;;
        install) groups+=(rig install) ;;
        native)
            compgen -G '/sys/class/infiniband/*' >/dev/null ||
                die "this host has no RDMA device; 'tools/dev rxe NETDEV' makes one from an Ethernet port"
            ;;
        *) misuse "there is no test stage '$stage'" ;;
        esac
    done
    require "${groups[@]}"
    [[ -z $torch_to_come$needs_pytorch ]] || require_pytorch

    rm -rf "$BUILDS/results"
    mkdir -p "$BUILDS/results"
    for stage in "${stages[@]}"; do
        case $stage in
        host | rig) [[ -z $torch_to_come ]] || build_backend_meanwhile ;;
        *) await_backend ;;
        esac
        "stage_$stage" || status=1
        case $stage in
        torch) logs+=("$BUILDS"/results/{torch,torch-rig}.xml) torch_to_come="" ;;
        gpu) logs+=("$BUILDS"/results/{gpu.json,torch-gpu.xml}) ;;
        install) logs+=("$BUILDS"/results/install-{archive,subproject}.xml) ;;
        *) logs+=("$BUILDS/results/$stage.json") ;;
        esac
    done
    heading "Results"
    python3 tools/devlib/tally.py "${logs[@]}" && return "$status"
}
