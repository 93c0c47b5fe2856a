# shellcheck shell=bash
# tools/dev coverage: runs the tests in a gcov build, and reports which lines of lib/ and transports/ they reached.

readonly COVERAGE_BUILD=$PWD/$BUILDS/coverage
readonly COVERAGE_PARTS=$PWD/tools/devlib/coverage
readonly COUNTED_EXIT=$PWD/$BUILDS/counted_exit.o
readonly COVERAGE_SLOWDOWN=4

# For `configure`. gcov derives most counts from others, so one lost to a race can mark a line that never ran.
# shellcheck disable=SC2034
readonly COVERAGE_OPTIONS=(
    -Dtests=enabled -Db_coverage=true -Doptimization=g -Ddebug=false
    "-Dc_args=['-fprofile-update=atomic', '-fprofile-filter-files=^[./]*(lib|transports)/']"
    "-Dc_link_args=['$COUNTED_EXIT', '-lgcov', '-Wl,--wrap=_exit']"
)

build_for_coverage() {
    mkdir -p "$BUILDS"
    cc -c -fPIC -fvisibility=hidden "$COVERAGE_PARTS/counted_exit.c" -o "$COUNTED_EXIT" && build coverage
}

# count_suites STAGE MESON_OPTION...: Meson adds the wrapper's name to that of the log.
count_suites() {
    heading "Tests of the $1 stage, with counters"
    mkdir -p "$COVERAGE_BUILD/archives"
    # Tests read their ranks' standard error, where gcov would complain.
    COVERAGE_ARCHIVES=$COVERAGE_BUILD/archives GCOV_ERROR_FILE=/dev/null \
        meson test -C "$COVERAGE_BUILD" --no-rebuild --print-errorlogs --logbase "$1" \
        --wrapper "'$COVERAGE_PARTS/wrapper'" --timeout-multiplier "$COVERAGE_SLOWDOWN" "${@:2}"
}

forget_counts() {
    local notes
    rm -rf "$COVERAGE_BUILD"/{archives,meson-logs/*-wrapper.*}
    find "$COVERAGE_BUILD" -name '*.gcda' -delete
    # The notes of a source that is gone would count as lines that never ran.
    quietly ninja -C "$COVERAGE_BUILD" -t cleandead
    find "$COVERAGE_BUILD" -name '*.gcno' | while IFS= read -r notes; do
        [[ -f ${notes%.gcno}.o ]] || rm "$notes"
    done
}

add_counts_of_guests() {
    local archive unpacked=$PWD/$BUILDS/coverage-guest
    for archive in "$COVERAGE_BUILD"/archives/*.tar; do
        [[ -f $archive ]] || continue
        rm -rf "$unpacked" && mkdir "$unpacked"
        tar --extract --no-same-owner --file "$archive" --directory "$unpacked"
        if [[ -d $unpacked$COVERAGE_BUILD ]]; then
            (cd "$unpacked" && quietly gcov-tool merge "$COVERAGE_BUILD" "$unpacked$COVERAGE_BUILD" --output sum)
            cp --recursive "$unpacked/sum/." "$COVERAGE_BUILD"
        fi
        rm -r "$archive" "$unpacked"
    done
}

print_coverage_by_folder() {
    awk -F, '
        function row(name, run, all) { printf "%-24s %6d %6d %6.1f%%\n", name, all, all - run, 100 * run / all }
        NR > 1 && $2 > 0 {
            sub("/[^/]*$", "", $1)
            if (!($1 in lines)) folders[count++] = $1
            lines[$1] += $2; reached[$1] += $3; all_lines += $2; all_reached += $3
        }
        END {
            printf "%-24s %6s %6s %7s\n", "folder", "lines", "missed", "run"
            for (i = 0; i < count; i++) row(folders[i], reached[folders[i]], lines[folders[i]])
            row("all", all_reached, all_lines)
        }' "$1"
}

report_coverage() {
    local report=$BUILDS/coverage/report
    heading "Lines that the tests ran"
    add_counts_of_guests
    rm -rf "$report" && mkdir "$report"
    quietly gcovr --root . --filter lib/ --filter transports/ --object-directory "$COVERAGE_BUILD" -j "$(nproc)" \
        --csv "$report/files.csv" --txt "$report/missed.txt" --html-details "$report/index.html" "$COVERAGE_BUILD"
    print_coverage_by_folder "$report/files.csv"
    echo "The lines that never ran are listed in $report/missed.txt, and shown in $report/index.html"
}

dev_coverage() {
    local stage stages=("$@") groups=(build test coverage) logs=() status=0
    if [[ $* == --report ]]; then
        [[ -d $COVERAGE_BUILD ]] || die "there are no counts to report; run tools/dev coverage first"
        report_coverage
        return
    fi
    (($# > 0)) || stages=(host rig)
    for stage in "${stages[@]}"; do
        case $stage in
        host) ;;
        rig) groups+=(rig) ;;
        *) misuse "coverage has the stages host and rig, and no '$stage'" ;;
        esac
    done
    require "${groups[@]}"
    build_for_coverage
    forget_counts
    for stage in "${stages[@]}"; do
        case $stage in
        host) count_suites host --no-suite rig --no-suite native --no-suite cross --no-suite large || status=1 ;;
        rig) prepare_rig "$COVERAGE_BUILD" && count_suites rig --suite rig || status=1 ;;
        esac
        logs+=("$COVERAGE_BUILD/meson-logs/$stage-wrapper.json")
    done
    report_coverage
    heading "Results"
    python3 tools/devlib/tally.py "${logs[@]}" && return "$status"
}
