# shellcheck shell=bash
# Finds what a job is missing, and installs it on Debian and Ubuntu or lists it elsewhere.

# Each line is a group, a Debian package, and a sign that some other source has provided it: a command on the PATH,
# a pkg-config name, a Python module or one of Python's headers. With no sign, only the package will do.
readonly REQUIREMENTS='
build  gcc                command:cc
build  libc6-dev
build  meson              command:meson
build  ninja-build        command:ninja
build  pkg-config         command:pkg-config
build  python3            command:python3
build  libibverbs-dev     library:libibverbs
build  librdmacm-dev      library:librdmacm
build  libfabric-dev      library:libfabric
build  ibverbs-providers
rig    qemu-system-x86    command:qemu-system-x86_64
rig    busybox-static
rig    iproute2           command:rdma
rig    kmod               command:modprobe
rig    zstd               command:zstd
rig    ibverbs-utils      command:ibv_devinfo
test   libcriterion-dev   library:criterion
test   abigail-tools      command:abidiff
test   g++                command:c++
test   python3-venv       python:ensurepip
test   nftables           command:nft
test   iproute2           command:tc
test   libopenmpi-dev     library:ompi-c
test   openmpi-bin        command:ompi_info
test   perftest           command:ib_write_bw
test   procps             command:ps
test   valgrind           command:valgrind
test   mandoc             command:mandoc
test   spin               command:spin
test   gcc-aarch64-linux-gnu  command:aarch64-linux-gnu-gcc
test   libc6-dev-arm64-cross
test   qemu-user          command:qemu-aarch64
torch  g++                command:c++
torch  git                command:git
torch  python3-venv       python:ensurepip
torch  python3-dev        header:Python.h
install  git              command:git
install  clang            command:clang
install  cmake            command:cmake
install  python3-pytest   command:pytest
lint   git                command:git
lint   clang-format       command:clang-format
lint   clang-tidy         command:clang-tidy
lint   shellcheck         command:shellcheck
lint   python3-venv       python:ensurepip
coverage  gcovr           command:gcovr
fuzz   clang              command:clang
fuzz   libclang-rt-dev
mpi    libopenmpi-dev     library:ompi-c
mpi    openmpi-bin        command:ompi_info
mpi    iproute2           command:tc
bench  valgrind           command:valgrind
bench  perftest           command:ib_write_bw
rxe    iproute2           command:rdma
rxe    kmod               command:modprobe
rxe    ibverbs-providers
'

uses_apt() {
    have apt-get && have dpkg-query
}

is_present() {
    local package=$1 name=${2#*:}
    case $2 in
    command:*) have "$name" ;;
    library:*) have pkg-config && pkg-config --exists "$name" ;;
    python:*) have python3 && python3 -c "import $name" 2>/dev/null ;;
    header:*) have python3 && [[ -f $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/$name ]] ;;
    # Other systems have other names for these, so there the step that needs one has to say so.
    *) ! uses_apt || [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>&1) == installed* ]] ;;
    esac
}

# require GROUP...
require() {
    local group package sign missing=()
    while read -r group package sign; do
        if [[ -n $group && " $* " == *" $group "* ]] && ! is_present "$package" "$sign"; then
            missing+=("$package")
        fi
    done <<<"$REQUIREMENTS"
    ((${#missing[@]} > 0)) || return 0

    uses_apt || die "install your system's equivalents of these Debian packages, and try again: ${missing[*]}"
    ((EUID == 0)) || have sudo ||
        die "there is no sudo here; run this as root, and try again:" \
            "apt-get update && apt-get install --no-install-recommends ${missing[*]}"
    echo "installing ${missing[*]}"
    refresh_package_lists
    quietly as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install --yes --no-install-recommends "${missing[@]}" ||
        die "could not install ${missing[*]}"
}

# One broken source makes apt-get fail although the others are refreshed, so the next step decides.
refresh_package_lists() {
    # sudo asks for its password here, where no progress line writes over the question.
    as_root true || die "installing packages needs root"
    quietly as_root apt-get update || complain "apt-get update failed; going on with the lists as they are"
}

# prepare_rig FOLDER: the rig fetches its guests' kernel through apt, whose lists may be missing or old.
prepare_rig() {
    local rig=$1/tools/rig/xylem-rig
    with_progress "$rig" --prepare >/dev/null && return
    # In a subshell, so that with no root the rig still says what it lacks.
    ! uses_apt || (refresh_package_lists) || true
    quietly "$rig" --prepare
}
