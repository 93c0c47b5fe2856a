"""DDP over verbs, on soft-RoCE in the rig. RIG is the path of xylem-rig."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ddp_against_reference import STEPS, new_model

HERE = Path(__file__).parent
SKIPPED = 77
RANKS = 2
# A RoCE packet holds at most this much payload.
PACKET_BYTES = 4096
# The garbage collector takes a sixth of `import torch`.
RUN_WITHOUT_COLLECTOR = (
    "import gc, runpy, sys; gc.disable(); del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
)


def test_ddp_trains_over_verbs(tmp_path: Path) -> None:
    if "RIG" not in os.environ:
        pytest.skip("RIG is not set; run tools/dev test torch")
    rig = [HERE.parent / "support/in-rig", os.environ["RIG"], "--counters", "--time-limit=10m"]
    training = [sys.executable, "-c", RUN_WITHOUT_COLLECTOR, HERE / "ddp_against_reference.py", str(RANKS)]
    result = subprocess.run(
        [*rig, "--", *training],
        cwd=tmp_path,
        env=os.environ | {"XYLEM_TRANSPORT": "verbs", "XYLEM_LOG": "info"},
        capture_output=True,
        text=True,
    )
    if result.returncode == SKIPPED:
        pytest.skip(result.stdout.partition("SKIP")[2].strip())
    assert result.returncode == 0, result.stderr
    for rank in range(RANKS):
        assert f"rank {rank} of {RANKS} matches the reference" in result.stdout
        assert f"rank {rank}: verbs on device rxe0" in result.stderr

    # However it is done, an all-reduce takes as many bytes as the gradients have out of each rank.
    gradient_bytes = sum(parameter.nbytes for parameter in new_model(seed=0).parameters())
    (packets,) = re.findall(r"rxe0 sent_pkts (\d+)", result.stdout)
    assert int(packets) >= RANKS * STEPS * gradient_bytes // PACKET_BYTES
