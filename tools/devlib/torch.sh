# shellcheck shell=bash
# The PyTorch that tests, linters and benchmarks share, and the backend's wheel built against it.

# No version is fixed: a machine with no cache, such as CI's, gets the newest PyTorch.
readonly PYTORCH_PACKAGES=("pip>=23.1" torch numpy transformers pytest expecttest meson-python patchelf)
readonly PYTORCH=$CACHE/torch
readonly TORCH_BUILD=$PWD/$BUILDS/torch
readonly WHEEL_SOURCES=(include lib transports meson.build meson_options.txt pyproject.toml)

require_pytorch() {
    require torch
    [[ -f $PYTORCH/packages && $(<"$PYTORCH/packages") == "${PYTORCH_PACKAGES[*]}" ]] && return
    echo "installing PyTorch, several gigabytes, in $PYTORCH"
    if [[ ! -x $PYTORCH/bin/pip ]]; then
        quietly python3 -m venv "$PYTORCH" || die "could not make a Python environment in $PYTORCH"
    fi
    quietly "$PYTORCH/bin/pip" install --no-cache-dir "${PYTORCH_PACKAGES[@]}" || die "could not install PyTorch"
    echo "${PYTORCH_PACKAGES[*]}" >"$PYTORCH/packages"
}

with_pytorch() {
    PATH=$PYTORCH/bin:$PATH "$@"
}

packages_folder_of() {
    "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))'
}

# From a git URL, as a user's pip builds it.
build_wheel() {
    rm -rf "$TORCH_BUILD/wheel"
    # A fixed build folder lets ccache, where there is one, know the files again.
    quietly with_pytorch pip wheel --verbose --no-build-isolation --no-deps --no-index --no-cache-dir -Cbuild-dir=build \
        -Csetup-args={-Dwerror=true,-Dverbs=enabled,-Dlibfabric=enabled} \
        --wheel-dir "$TORCH_BUILD/wheel" "git+$(snapshot_url)"
}

# An environment that holds the wheel alone, and sees the shared PyTorch.
install_wheel() {
    local folder=$TORCH_BUILD/env
    "$PYTORCH/bin/python" -m venv --clear --without-pip "$folder" &&
        packages_folder_of "$PYTORCH" >"$(packages_folder_of "$folder")/pytorch.pth" &&
        quietly "$folder/bin/python" -m pip install --no-index "$TORCH_BUILD"/wheel/*.whl
}

# Leaves $TORCH_BUILD/env/bin/python with the backend of today's sources.
build_torch_backend() {
    local inputs stamp=$TORCH_BUILD/inputs
    echo "building in $BUILDS/torch"
    take_snapshot || return
    inputs=$(
        snapshot_git ls-tree HEAD "${WHEEL_SOURCES[@]}"
        cksum "$(packages_folder_of "$PYTORCH")/torch/version.py" "$PWD/${BASH_SOURCE[0]}"
    )
    [[ -f $stamp && $(<"$stamp") == "$inputs" ]] && return
    rm -f "$stamp"
    build_wheel && install_wheel && echo "$inputs" >"$stamp"
}
