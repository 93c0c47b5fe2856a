"""Prints the folders that may hold cuda.h: a toolkit's, and those of NVIDIA's Python packages."""

import os
import sys
from pathlib import Path

toolkits = [Path(os.environ[name], "include") for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ]
packages = [header.parent for folder in sys.path for header in Path(folder).glob("nvidia/*/include/cuda.h")]
print(*toolkits, *packages, sep="\n", end="")
