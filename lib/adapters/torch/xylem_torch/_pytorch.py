"""Describes the installed PyTorch, to the build when run as a script and to the check before loading."""

import os
import sys
from pathlib import Path

COMMIT_DIGITS = 10


def identity() -> str:
    """What decides PyTorch's C++ interface. The CPU and CUDA builds of one commit share it."""
    import torch

    release = torch.__version__.partition("+")[0]
    abi = "C++11" if torch.compiled_with_cxx11_abi() else "pre-C++11"
    return f"{release} (commit {torch.version.git_version[:COMMIT_DIGITS]}, {abi} ABI)"


def find_headers(package: Path) -> Path:
    """A wheel keeps them in the package, and conda and Linux distributions beside Python's own."""
    folders = package / "include", Path(sys.base_prefix, "include")
    for folder in folders:
        if (folder / "torch/csrc/distributed/c10d/Backend.hpp").exists():
            return folder
    sys.exit(f"PyTorch's C++ headers are in neither {folders[0]} nor {folders[1]}")


def describe_for_build() -> None:
    # A damaged installation of this package must not stop the build that replaces it.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    try:
        import torch.distributed
    except ImportError as error:
        sys.exit(f"{error}; install PyTorch first")
    if not torch.distributed.is_available():
        sys.exit("its PyTorch was built without torch.distributed")
    package = Path(torch.__file__).parent
    abi = int(torch.compiled_with_cxx11_abi())
    print(find_headers(package), package / "lib", abi, identity(), sep="\n")


if __name__ == "__main__":
    describe_for_build()
