"""What installing xylem does to `import torch`, and what a build that does not fit PyTorch says."""

import json
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import xylem_torch
from installation import Installation
from ranks import on_ranks
from xylem_torch import _loading

IMPORT_THEN_ASK = """
import sys
import torch.distributed as dist

report = [
    f"modules: {[name for name in sys.modules if 'xylem' in name]}",
    f"library: {'libxylem' in open('/proc/self/maps').read()}",
]
for backend in "gloo", "xylem":
    try:
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
        dist.destroy_process_group()
        report.append(f"{backend} works")
    except dist.DistBackendError as error:
        report.append(f"{backend} fails: {error}")
print(*report, sep="\\n")  # at once, since Gloo may print too
"""
# Gloo stands in for NCCL, which does not start without a GPU.
MIXED_GROUP = """
import torch
import torch.distributed as dist

dist.init_process_group("cpu:xylem,cuda:gloo", store=dist.HashStore(), rank=0, world_size=1)
dist.all_reduce(torch.ones(2))
print([dist.group.WORLD._get_backend(torch.device(device)).name() for device in ("cpu", "cuda")])
dist.destroy_process_group()
"""
UNTOUCHED_BY_IMPORT = "modules: ['xylem_torch']\nlibrary: False\ngloo works\n"


@pytest.fixture(scope="module")
def installed(tmp_path_factory: pytest.TempPathFactory) -> Installation:
    return Installation(tmp_path_factory.mktemp("with a space"))


@pytest.fixture
def rewrite() -> Iterator[Callable[[Path, bytes], None]]:
    """Changes an installed file for one test."""
    originals = {}

    def write(path: Path, contents: bytes) -> None:
        originals[path] = path.read_bytes()
        path.write_bytes(contents)

    yield write
    for path, contents in originals.items():
        path.write_bytes(contents)


def refusal_of(installed: Installation) -> str:
    result = installed.run("-c", IMPORT_THEN_ASK, GLOO_SOCKET_IFNAME="lo")
    assert result.returncode == 0, result.stderr
    assert UNTOUCHED_BY_IMPORT + "xylem fails:" in result.stdout
    assert f"{shlex.quote(str(installed.python))} -m pip install --no-build-isolation" in result.stdout
    return result.stdout


def test_nothing_is_loaded_until_a_group_asks_for_xylem(installed: Installation) -> None:
    result = installed.run("-c", IMPORT_THEN_ASK, GLOO_SOCKET_IFNAME="lo")
    assert UNTOUCHED_BY_IMPORT + "xylem works\n" in result.stdout, result.stderr


def test_it_shares_a_group_with_another_backend_for_cuda(installed: Installation) -> None:
    result = installed.run("-c", MIXED_GROUP, GLOO_SOCKET_IFNAME="lo")
    assert result.returncode == 0, result.stderr
    assert "['xylem', 'gloo']" in result.stdout


def test_a_build_for_another_pytorch_says_how_to_rebuild(installed: Installation, rewrite: Callable) -> None:
    record, release = installed.package / "build.json", torch.__version__.partition("+")[0]
    build = json.loads(record.read_bytes())
    build["pytorch"] = build["pytorch"].replace(release, "2.9.1")
    rewrite(record, json.dumps(build).encode())
    refusal = refusal_of(installed)
    assert "built against PyTorch 2.9.1 " in refusal
    assert f"but this is {release} " in refusal


def test_a_damaged_library_is_named(installed: Installation, rewrite: Callable) -> None:
    rewrite(installed.libraries / "libxylem.so.1", b"")
    assert "libxylem.so.1" in refusal_of(installed)


@pytest.mark.parametrize("contents", [None, "", "[]", '{"version": "1.0.0"}'])
def test_a_damaged_record_is_named(
    contents: str | None, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(_loading, "__file__", str(tmp_path / "_loading.py"))
    if contents is not None:
        (tmp_path / "build.json").write_text(contents)
    with pytest.raises(dist.DistBackendError, match=r"(?s)cannot read .*build\.json.*--no-build-isolation"):
        _loading.load_extension()


@pytest.mark.parametrize(
    ("name", "value"),
    [("torch.compiled_with_cxx11_abi", lambda: False), ("torch.version.git_version", "0123456789abcdef")],
    ids=["ABI", "commit"],
)
def test_the_same_release_built_otherwise_is_refused(
    name: str, value: object, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(name, value)
    with pytest.raises(dist.DistBackendError, match="built against PyTorch"):
        _loading.load_extension()


def test_the_cpu_and_cuda_builds_of_one_commit_share_a_wheel(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(torch, "__version__", torch.__version__.partition("+")[0] + "+another")
    assert _loading.load_extension().create


def test_a_pytorch_without_distributed_is_left_alone(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(dist, "is_available", lambda: False)
    monkeypatch.delattr(dist, "Backend")
    xylem_torch.register()
    assert not hasattr(dist, "Backend")


def test_the_default_backends_stay_as_they_were() -> None:
    assert dist.is_backend_available("xylem")
    assert dist.get_default_backend_for_device("cpu") == "gloo"
    assert dist.get_default_backend_for_device("cuda") == "nccl"


@pytest.mark.parametrize(
    ("backend", "sign", "for_cuda"),
    [("xylem", "/", "xylem"), ("xylem", "/absent", None), ("cpu:xylem,cuda:nccl", "/", "nccl")],
)
@on_ranks(1, initialise=False)
def test_cuda_tensors_go_to_xylem_if_there_is_a_gpu_and_nccl_is_not_named(
    rank: int, backend: str, sign: str, for_cuda: str | None
) -> None:
    torch.version.cuda, xylem_torch._SIGNS_OF_A_GPU = "13.0", [sign]
    xylem_torch.register()
    backends = dist.BackendConfig(backend).get_device_backend_map()
    assert (backends["cpu"], backends.get("cuda")) == ("xylem", for_cuda)
