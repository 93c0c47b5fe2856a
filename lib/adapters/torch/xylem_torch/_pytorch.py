"""Describes the installed PyTorch, to the build when run as a script and to the check before loading."""

import os
import sys

COMMIT_DIGITS = 10


def identity() -> str:
    """What decides PyTorch's C++ interface. The CPU and CUDA builds of one commit share it."""
    import torch

    release = torch.__version__.partition("+")[0]
    abi = "C++11" if torch.compiled_with_cxx11_abi() else "pre-C++11"
    return f"{release} (commit {torch.version.git_version[:COMMIT_DIGITS]}, {abi} ABI)"


def describe_for_build() -> None:
    # A damaged installation of this package must not stop the build that replaces it.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    try:
        import torch.distributed
    except ImportError as error:
        sys.exit(f"{error}; install PyTorch first")
    if not torch.distributed.is_available():
        sys.exit("its PyTorch was built without torch.distributed")
    print(os.path.dirname(torch.__file__), int(torch.compiled_with_cxx11_abi()), identity(), sep="\n")


if __name__ == "__main__":
    describe_for_build()
