"""Keeps the distribution's kernel, unpacked but not installed, in the user's cache."""

import fcntl
import lzma
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from system import RigError, run, say

# A new number whenever the cache's contents change, so that two versions of the rig can share a home.
CACHE_NAME = "kernel-2"
META_PACKAGES = ("linux-image-amd64", "linux-image-generic")
KERNEL_DEPENDENCY = re.compile(r"Depends: (linux-(?:image|binary|modules|modules-extra)-\d\S+)")
# Enough to mount the host's files; every other module is loaded from there on demand.
BOOT_MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")
# Most of the package's bulk, for hardware that no guest has.
UNUSED_MODULES = ("sound", "drivers/gpu", "drivers/media", "drivers/net/wireless", "drivers/scsi")
XZ_MAGIC = b"\xfd7zXZ\0\0"


@dataclass(frozen=True)
class Kernel:
    folder: Path

    @property
    def image(self) -> Path:
        return self.folder / "image"

    @property
    def modules(self) -> Path:
        """What a guest has as /lib/modules."""
        return self.folder / "modules"

    @property
    def boot_modules(self) -> Path:
        """Uncompressed, with names that sort in the order of loading."""
        return self.folder / "boot-modules"


def kernel_dependencies(package: str) -> set[str]:
    try:
        listing = run("apt-cache", "depends", package).decode()
    except RigError:
        return set()
    direct = set(KERNEL_DEPENDENCY.findall(listing))
    # On Ubuntu the image package in turn depends on its modules.
    return direct.union(*(kernel_dependencies(name) for name in direct if name.startswith("linux-image")))


def kernel_packages() -> list[str]:
    for meta_package in META_PACKAGES:
        if packages := kernel_dependencies(meta_package):
            return sorted(packages)
    raise RigError(
        f"apt knows neither {' nor '.join(META_PACKAGES)}; "
        "the rig needs Debian or Ubuntu, after `sudo apt-get update`"
    )


def download_into(tree: Path) -> None:
    packages = kernel_packages()
    say(f"fetching {', '.join(packages)} (first run only)")
    try:
        run("apt-get", "download", *packages, folder=tree)
    except RigError as error:
        raise RigError(f"{error}\nif the package lists are old, run `sudo apt-get update`") from error
    for archive in tree.glob("*.deb"):
        run("dpkg-deb", "--extract", archive, tree)
    if not (tree / "lib/modules").exists():
        (tree / "lib").mkdir(exist_ok=True)
        (tree / "usr/lib/modules").rename(tree / "lib/modules")


def uncompressed(module: Path) -> bytes:
    if module.suffix == ".zst":
        return run("zstd", "--decompress", "--stdout", module)
    return lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes()


def collect_boot_modules(tree: Path, release: str, destination: Path) -> None:
    plan = run(
        "modprobe",
        f"--dirname={tree}",
        f"--set-version={release}",
        "--config=/dev/null",
        "--show-depends",
        "--all",
        *BOOT_MODULES,
    )
    paths = re.findall(r"^insmod (.*\.ko\S*)", os.fsdecode(plan), re.MULTILINE)
    destination.mkdir()
    for position, path in enumerate(dict.fromkeys(paths)):
        (destination / f"{position:02}.ko").write_bytes(uncompressed(Path(path)))


def quickest_image(boot: Path, release: str) -> bytes:
    """A kernel takes 3 s to undo its own xz under emulation; with a PVH entry, QEMU can boot it unpacked."""
    image = (boot / f"vmlinuz-{release}").read_bytes()
    config = boot / f"config-{release}"
    if config.exists() and {"CONFIG_PVH=y", "CONFIG_KERNEL_XZ=y"} <= set(config.read_text().splitlines()):
        return lzma.LZMADecompressor().decompress(image[image.index(XZ_MAGIC) :])
    return image


def build(kernel: Kernel) -> None:
    tree = kernel.folder / "packages"
    tree.mkdir(parents=True)
    download_into(tree)
    modules = next((tree / "lib/modules").iterdir())
    release = modules.name
    for unused in UNUSED_MODULES:
        shutil.rmtree(modules / "kernel" / unused, ignore_errors=True)
    run("depmod", "--basedir", tree, release)
    collect_boot_modules(tree, release, kernel.boot_modules)
    kernel.image.write_bytes(quickest_image(tree / "boot", release))
    modules.parent.rename(kernel.modules)
    shutil.rmtree(tree)


def ensure_cached() -> Kernel:
    """The cache appears by a rename, so a run that is killed half-way leaves nothing that looks whole."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "xylem-rig"
    kernel = Kernel(cache / CACHE_NAME)
    if kernel.folder.exists():
        return kernel
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kernel.folder.exists():
            partial = Kernel(cache / "partial")
            shutil.rmtree(partial.folder, ignore_errors=True)
            build(partial)
            partial.folder.rename(kernel.folder)
    return kernel
