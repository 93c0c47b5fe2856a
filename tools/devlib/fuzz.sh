# shellcheck shell=bash
# tools/dev fuzz: libFuzzer on the parsers of settings and of wire messages.

readonly FUZZ_TARGETS=(settings frames channel mail)

# Starts from the committed corpus. What it finds stays in the build folder, for the next run.
fuzz_one() {
    local folder=$1 target=$2 seconds=$3
    mkdir -p "$folder/found/$target"
    if "$folder/tests/fuzz/fuzz-$target" -max_total_time="$seconds" -max_len=2048 -len_control=5 -timeout=10 \
        -artifact_prefix="$folder/$target-" "$folder/found/$target" "tests/fuzz/corpus/$target" \
        2>"$folder/$target.log"; then
        printf '%-9s %s\n' "$target" "$(grep DONE "$folder/$target.log")"
        return
    fi
    grep -v '^#[0-9]' "$folder/$target.log" >&2
    complain "$target failed; once that is fixed, copy the input named above to tests/fuzz/corpus/$target"
    return 1
}

dev_fuzz() {
    local seconds=${1:-20} folder=$BUILDS/fuzz target status=0
    if (($# > 1)) || [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
        misuse "fuzz takes the number of seconds for each target, such as 60"
    fi
    require build test fuzz
    echo "building in $folder"
    if [[ ! -f $folder/build.ninja ]]; then
        CC=clang quietly meson setup "$folder" -Dtests=enabled -Dverbs=disabled -Dlibfabric=disabled \
            -Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1 \
            "-Dc_args=-fsanitize=fuzzer-no-link -fno-sanitize-recover=undefined"
    fi
    quietly ninja -C "$folder" "${FUZZ_TARGETS[@]/#/tests/fuzz/fuzz-}"
    heading "Fuzzing each target for $seconds s"
    for target in "${FUZZ_TARGETS[@]}"; do
        fuzz_one "$folder" "$target" "$seconds" || status=1
    done
    return "$status"
}
