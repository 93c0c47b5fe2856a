"""The wheel, installed in a clean environment: what it holds, and that torchrun trains with it."""

import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from installation import Installation, wheel_under_test

HERE = Path(__file__).parent
TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2")


@pytest.fixture(scope="module")
def installed(tmp_path_factory: pytest.TempPathFactory) -> Installation:
    return Installation(tmp_path_factory.mktemp("with a space"))


def test_the_wheel_holds_the_library_and_its_transports_and_no_tools() -> None:
    names = zipfile.ZipFile(wheel_under_test()).namelist()
    beside_the_package = {name for name in names if not re.match(r"xylem_torch/|xylem-.*\.dist-info/", name)}
    libraries = "libxylem.so.1", "libxylem-libfabric.so", "libxylem-verbs.so"
    assert beside_the_package == {f".xylem.mesonpy.libs/{library}" for library in libraries}


def test_no_run_path_leads_out_of_the_installation(installed: Installation) -> None:
    files = [*installed.package.glob("*.so"), *installed.libraries.iterdir()]
    sections = subprocess.run(["readelf", "--dynamic", *files], capture_output=True, text=True, check=True)
    run_paths = ":".join(re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", sections.stdout)).split(":")
    assert set(run_paths) == {"$ORIGIN/../.xylem.mesonpy.libs"}


def test_it_reports_the_projects_version_and_its_transports(installed: Installation) -> None:
    version = re.findall(
        r"^  version: '(.*)',$", (HERE.parents[1] / "meson.build").read_text(), re.MULTILINE
    )[0]
    result = installed.run("-m", "xylem_torch")
    assert result.returncode == 0, result.stderr
    assert wheel_under_test().name.startswith(f"xylem-{version}-")
    assert result.stdout.startswith(f"xylem {version}\n")
    assert result.stdout.endswith("transports: shm libfabric verbs\n")


@pytest.mark.parametrize("transport", ["shm", "libfabric"])
def test_torchrun_trains_with_it(installed: Installation, transport: str) -> None:
    script = shutil.copy(HERE / "ddp_against_reference.py", installed.folder)
    result = installed.run(
        *TORCHRUN, script, XYLEM_TRANSPORT=transport, XYLEM_PROVIDER="tcp", XYLEM_LOG="info"
    )
    assert result.returncode == 0, result.stderr
    for rank in range(2):
        assert f"rank {rank} of 2 matches the reference" in result.stdout
        assert f"rank {rank}: {transport} on device" in result.stderr
