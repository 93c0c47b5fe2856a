# shellcheck shell=bash
# tools/dev lint and format: the formatters and static checkers, over every file that git does not ignore.

# Debian has no ruff and an old mypy. Fixed versions keep a new release from failing unchanged code.
readonly PYTHON_LINTERS=(ruff==0.17.8 mypy==2.5.0)
readonly LINTERS=(clang-format clang-tidy shellcheck ruff mypy)

require_python_linters() {
    local folder=$CACHE/linters
    if [[ ! -f $folder/versions || $(<"$folder/versions") != "${PYTHON_LINTERS[*]}" ]]; then
        echo "installing ${PYTHON_LINTERS[*]} in $folder"
        quietly python3 -m venv --clear "$folder" || die "could not make a Python environment in $folder"
        quietly "$folder/bin/pip" install "${PYTHON_LINTERS[@]}" || die "could not install the Python linters"
        echo "${PYTHON_LINTERS[*]}" >"$folder/versions"
    fi
    PATH=$folder/bin:$PATH
}

# Sorts the files by language; one with no extension goes by its first line.
find_sources() {
    local file first_line
    c_files=() cpp_files=() shell_files=() python_files=()
    while IFS= read -r -d '' file; do
        [[ -f $file ]] || continue
        case ${file##*/} in
        *.c | *.h) c_files+=("$file") ;;
        *.cpp | *.hpp) cpp_files+=("$file") ;;
        *.sh) shell_files+=("$file") ;;
        *.py) python_files+=("$file") ;;
        *.*) ;;
        *)
            read -r first_line <"$file" || true
            case $first_line in
            '#!'*python*) python_files+=("$file") ;;
            '#!'*sh) shell_files+=("$file") ;;
            esac
            ;;
        esac
    done < <(git ls-files -z --cached --others --exclude-standard)
    ((${#c_files[@]} > 0)) || die "git lists no sources; this command needs a git checkout"
}

lint_clang-format() {
    clang-format --dry-run --Werror "${c_files[@]}" "${cpp_files[@]}"
}

# tidy BUILD_FOLDER OPTION...: checks the files named on standard input.
tidy() {
    # The extra argument is for gcc's flags for inlining across files.
    xargs -0 -n 1 -P "$(nproc)" clang-tidy --quiet --extra-arg=-Wno-ignored-optimization-argument -p "$@" 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d'
}

# A file that Meson does not build borrows a neighbour's flags; the benchmark's also need these headers.
tidy_c() {
    local flag options=("--extra-arg=-I$PWD/include")
    for flag in $(pkg-config --cflags-only-I ompi-c); do
        options+=("--extra-arg=-isystem${flag#-I}")
    done
    configure test || return
    printf '%s\0' "${c_files[@]}" | grep -z '\.c$' | tidy "$BUILDS/test" "${options[@]}"
}

# PyTorch's headers are slow to check, so one file includes all the sources. Only under this name does the
# analyzer look into what a file includes.
tidy_cpp() {
    local file folder=$TORCH_BUILD/lint
    require_pytorch
    require_cuda_header
    rm -rf "$folder"
    quietly with_pytorch meson setup "$folder" -Dtorch=true -Dtests=disabled -Doptimization=0 || return
    for file in "${cpp_files[@]}"; do
        [[ $file != *.cpp ]] || echo "#include \"$PWD/$file\" // NOLINT(bugprone-suspicious-include)"
    done >"$folder/UnifiedSource.cpp"
    # In its default mode the analyzer spends minutes inside PyTorch's templates.
    printf '%s\0' "$folder/UnifiedSource.cpp" |
        tidy "$folder" --extra-arg={-Xclang,-analyzer-config,-Xclang,mode=shallow} "--extra-arg=-isystem$CUDA_INCLUDE"
}

lint_clang-tidy() {
    local status=0
    tidy_c || status=1
    tidy_cpp && return "$status"
}

lint_shellcheck() {
    shellcheck --external-sources "${shell_files[@]}"
}

lint_ruff() {
    local status=0
    ruff check --quiet "${python_files[@]}" || status=1
    ruff format --quiet --diff "${python_files[@]}" && return "$status"
}

# Each folder is a program of its own, and two may have modules of the same name. Tests are left to ruff.
lint_mypy() {
    local folder file status=0
    while IFS= read -r folder; do
        local files=()
        for file in "${python_files[@]}"; do
            [[ $(dirname "$file") != "$folder" ]] || files+=("$file")
        done
        mypy --no-error-summary --scripts-are-modules "${files[@]}" || status=1
    done < <(dirname "${python_files[@]}" | grep -v '^tests/' | sort -u)
    return "$status"
}

dev_lint() {
    local linter linters=("$@") passed=0 failed=()
    (($# > 0)) || linters=("${LINTERS[@]}")
    for linter in "${linters[@]}"; do
        [[ " ${LINTERS[*]} " == *" $linter "* ]] || misuse "there is no linter '$linter'"
    done
    require build test lint mpi
    require_python_linters
    find_sources
    for linter in "${linters[@]}"; do
        heading "$linter"
        if "lint_$linter"; then
            passed=$((passed + 1))
        else
            failed+=("$linter")
        fi
    done
    heading "Results"
    ((${#failed[@]} == 0)) || echo "FAILED: ${failed[*]}; 'tools/dev format' mends faults of layout"
    echo "$passed passed, ${#failed[@]} failed"
    ((${#failed[@]} == 0))
}

dev_format() {
    (($# == 0)) || misuse "format takes no arguments"
    require lint
    require_python_linters
    find_sources
    clang-format -i "${c_files[@]}" "${cpp_files[@]}"
    ruff check --quiet --select I --fix "${python_files[@]}"
    ruff format --quiet "${python_files[@]}"
}
