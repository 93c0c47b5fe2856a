"""`python -m xylem_torch` says what this installation was built with, and fails if it cannot be loaded."""

import sys

from torch.distributed import DistBackendError

from ._loading import load_extension, read_build

try:
    build = read_build()
    print(f"xylem {build.version}\nPyTorch: {build.pytorch}\ntransports: {build.transports}")
    load_extension()
except DistBackendError as error:
    sys.exit(str(error))
