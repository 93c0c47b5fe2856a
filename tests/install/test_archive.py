"""A release archive, built by gcc with the default options, and used once its sources and build are gone."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from projects import CHECKOUT, QUICK, Prefix, assert_sums, attempt, block, files_under, run, write_example

COMMANDS = {"xylem-info", "xylem-perf", "xylem-plan", "xylem-rig", "xylem-run"}
NCCL_TESTS = (
    "all_gather all_reduce alltoall alltoallv broadcast gather hypercube "
    "reduce reduce_scatter scatter sendrecv"
)
SUITE_BUILD = Path(os.environ["SUITE_BUILD"])


def unpack_release(work):
    run("git", "clone", os.environ["SOURCE_URL"], work / "clone")
    run("meson", "setup", "build", folder=work / "clone")
    run("meson", "dist", "-C", "build", "--no-tests", "--formats", "gztar", folder=work / "clone")
    (archive,) = (work / "clone/build/meson-dist").glob("*.tar.gz")
    run("tar", "-xf", archive, folder=work)
    shutil.rmtree(work / "clone")
    return work / archive.name.removesuffix(".tar.gz")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = Prefix(tmp_path_factory.mktemp("a prefix"))
    sources = unpack_release(tmp_path_factory.mktemp("the sources"))
    run("meson", "setup", "build", "--prefix", prefix.folder, *QUICK, folder=sources, CC="gcc")
    run("meson", "install", "-C", "build", folder=sources)
    prefix.targets = json.loads((sources / "build/meson-info/intro-targets.json").read_text())
    prefix.version = sources.name.removeprefix("xylem-")
    shutil.rmtree(sources)
    return prefix


@pytest.fixture(scope="module")
def example(prefix, tmp_path_factory):
    """A folder with `sum`, made by the README's own command."""
    folder = tmp_path_factory.mktemp("example")
    write_example(folder)
    (line,) = re.findall(r"^cc .*pkg-config.*", block("README.md", "sh", "pkg-config --"), re.M)
    prefix.run("sh", "-c", f'eval "{line}"', folder=folder)
    return folder


@pytest.fixture(scope="module")
def packet(prefix, tmp_path_factory):
    """The example transport, built away from the tree."""
    folder = tmp_path_factory.mktemp("transport") / "copy"
    shutil.copytree(CHECKOUT / "docs/examples/transport", folder)
    prefix.run("meson", "setup", "build", "-Dwerror=true", folder=folder)
    prefix.run("ninja", "-C", "build", folder=folder)
    return folder / "build/libxylem-packet.so"


def test_it_installs_these_files_and_no_others(prefix):
    assert {name for name in files_under(prefix.folder) if not name.startswith("share/man/")} == {
        *(f"bin/{name}" for name in COMMANDS),
        "include/xylem.h",
        "include/xylem/transport.h",
        "lib/libnccl-net-xylem.so",
        "lib/libxylem-libfabric.so",
        "lib/libxylem-verbs.so",
        "lib/libxylem.so",
        "lib/libxylem.so.1",
        f"lib/libxylem.so.{prefix.version}",
        "lib/pkgconfig/xylem.pc",
        *(f"libexec/xylem/nccl-tests/{name}_perf" for name in NCCL_TESTS.split()),
    }


def test_each_command_and_a_call_have_their_man_pages(prefix):
    pages = {*(f"man1/{name}.1" for name in COMMANDS), "man3/xylem_allreduce.3", "man7/xylem.7"}
    assert pages < files_under(prefix.folder / "share/man")


def test_it_builds_only_what_it_installs_although_criterion_is_there(prefix):
    run("pkg-config", "--exists", "criterion")
    parts = {target["name"] for target in prefix.targets if not target["installed"]}
    assert parts == {"xylem-internal", "xylem-kernels"}


def test_no_run_path_leads_out_of_the_prefix(prefix):
    programs = [prefix.command(name) for name in COMMANDS - {"xylem-rig"}]
    sections = run("readelf", "--dynamic", *programs, *prefix.lib.glob("*.so"), LC_ALL="C")
    run_paths = ":".join(re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", sections)).split(":")
    assert set(run_paths) == {"$ORIGIN/../lib", str(prefix.lib)}


@pytest.mark.parametrize("transport", ["shm", "libfabric"])
def test_the_readmes_example_builds_with_pkg_config_and_runs(prefix, example, transport):
    settings = {"XYLEM_TRANSPORT": transport, "XYLEM_PROVIDER": "tcp"}
    assert_sums(prefix.run("xylem-run", "-n", "4", "--", "./sum", folder=example, **settings), 4)


def test_the_readmes_example_runs_over_verbs_in_the_installed_rig(prefix, example):
    ready = attempt(prefix.command("xylem-rig"), "--prepare")
    if ready.returncode != 0 and not os.environ.get("CI"):
        pytest.skip(f"the rig cannot run here: {ready.stdout}")
    output = prefix.run("xylem-rig", "-n", "2", "--", "./sum", folder=example, XYLEM_TRANSPORT="verbs")
    assert_sums(output, 2)


def test_the_readmes_example_builds_with_cmake_and_runs(prefix, tmp_path):
    write_example(tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(block("docs/install.md", "cmake"))
    run("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix.folder}", folder=tmp_path)
    run("cmake", "--build", "build", folder=tmp_path)
    assert_sums(run(prefix.command("xylem-run"), "-n", "3", "--", tmp_path / "build/sum"), 3)


def test_perf_finds_the_library_and_a_transport_with_no_variable_to_lead_it(prefix):
    perf = prefix.command("xylem-perf"), "allreduce", "-b", "1K", "-e", "1K", "-n", "1", "-w", "0"
    settings = {"XYLEM_TRANSPORT": "libfabric", "XYLEM_PROVIDER": "tcp"}
    output = run(prefix.command("xylem-run"), "-n", "2", "--", *perf, **settings)
    assert re.search(r"^ +1024 +256 +float", output, re.M), output


def test_a_link_runs_perf_as_a_program_of_nccl_tests(prefix):
    link = prefix.folder / "libexec/xylem/nccl-tests/all_reduce_perf"
    output = run(prefix.command("xylem-run"), "-n", "2", "--", link, "-b", "1K", "-e", "1K")
    assert "# Collective test concluded: all_reduce_perf" in output


def test_info_finds_the_transports_with_no_variable_to_lead_it(prefix):
    # Its status also tells of this host's limits.
    output = attempt(prefix.command("xylem-info"), XYLEM_PROVIDER="tcp", LD_DEBUG="files").stdout
    for name in "verbs", "libfabric":
        paths = re.findall(rf"calling init: (.*/libxylem-{name}\.so)$", output, re.M)
        assert [Path(path).resolve().parent for path in paths] == [prefix.lib]


def test_plan_compares_the_algorithms(prefix):
    assert "double-tree" in run(prefix.command("xylem-plan"), "allreduce", "-n", "16")


def test_the_nccl_plugin_is_found_by_name_and_carries_data(prefix):
    harness = SUITE_BUILD / "tests/nccl/nccl-harness"
    settings = {"XYLEM_TRANSPORT": "libfabric", "XYLEM_PROVIDER": "tcp", "NCCL_SOCKET_IFNAME": "lo"}
    output = prefix.run(harness, "--tap", "libnccl-net-xylem.so", "v11/every_device*", **settings)
    assert re.search(r"^ok .*carries_data$", output, re.M), output


def test_the_example_transport_carries_the_manuals_benchmark(prefix, packet):
    line = block("docs/transports.md", "sh", "xylem-perf").splitlines()[-1]
    output = prefix.run("sh", "-c", line, folder=packet.parents[1], XYLEM_LOG="info")
    assert "packet on device unix" in output


def test_the_example_transport_passes_the_contract_and_the_conformance_suite(prefix, packet):
    output = prefix.run(CHECKOUT / "tools/check-transport", SUITE_BUILD, packet, SPMD_LARGEST_BYTES=256 << 10)
    for group in "contract::", "property/", "messages/", "network/":
        assert re.search(rf"^ok .*{group}", output, re.M), output
    assert not re.search(r"^not ok", output, re.M), output
    # The example has only what release 1.0 asked for, which is what shows that such a module still works.
    assert re.findall(r"# SKIP (.*)", output) == ["unix cannot close one link"] * 2, output


def test_a_module_that_is_no_transport_fails_that_check(prefix, tmp_path):
    module = shutil.copy(prefix.lib / "libxylem.so", tmp_path / "libxylem-impostor.so")
    result = attempt(CHECKOUT / "tools/check-transport", SUITE_BUILD, module)
    assert result.returncode == 1
    assert re.search(r"^not ok", result.stdout, re.M), result.stdout
