"""A C program with no xylem variable set, under the real torchrun."""

import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

SOURCES = Path(__file__).parents[2]
TIME_LIMIT = 300
TORCHRUN = sys.executable, "-m", "torch.distributed.run", "--no-python", "--nproc-per-node", "2"
# As if srun --mpi=pmix had started one torchrun on each host, whose number the cluster gives as XYLEM_RANK.
ON_EACH_HOST = """
export SLURM_PROCID=$XYLEM_RANK SLURM_STEP_NUM_TASKS=2 PMIX_RANK=$XYLEM_RANK PMIX_NAMESPACE=outer
unset XYLEM_RANK XYLEM_SIZE XYLEM_ROOT XYLEM_TOKEN
exec "$@" --nnodes 2 --node-rank "$SLURM_PROCID" --master-addr 10.77.0.1 --master-port 29500 "$0" 2
"""


def build_member(folder):
    """Against the library in the wheel."""
    libraries = Path(metadata.distribution("xylem").locate_file(".xylem.mesonpy.libs"))
    if not libraries.is_dir():
        pytest.skip("xylem was not installed from a wheel here; run tools/dev test torch")
    source, program = SOURCES / "tests/launchers/member.c", folder / "member"
    flags = "-D_GNU_SOURCE", f"-I{SOURCES}/include", libraries / "libxylem.so.1", f"-Wl,-rpath,{libraries}"
    subprocess.run(["cc", source, "-o", program, *flags], check=True)
    return program


def test_ranks_on_two_hosts_meet_by_torchruns_variables(tmp_path):
    cluster = SOURCES / "tools/bench/cluster", "-n", "2", "--rate", "1gbit", "--"
    if subprocess.run([*cluster, "true"], check=False).returncode != 0 and not os.environ.get("CI"):
        pytest.skip("this user cannot make network namespaces")
    result = subprocess.run(
        [*cluster, "sh", "-c", ON_EACH_HOST, build_member(tmp_path), *TORCHRUN],
        env={name: value for name, value in os.environ.items() if not name.startswith("XYLEM_")},
        capture_output=True,
        text=True,
        timeout=TIME_LIMIT,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    assert sorted(re.findall(r"^rank (\d) of 4 ", result.stdout, re.MULTILINE)) == list("0123")
