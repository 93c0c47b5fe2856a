"""A subproject from a git URL, built by clang and installed twice; between them, each transport is off."""

import os
import shutil

import pytest
from projects import QUICK, Prefix, assert_sums, attempt, block, files_under, run, write_example

TCP = {"XYLEM_PROVIDER": "tcp"}


def write_parent(folder):
    write_example(folder)
    (folder / "meson.build").write_text(block("docs/install.md", "meson"))
    (folder / "subprojects").mkdir()
    wrap = block("docs/install.md", "ini").replace("URL", os.environ["SOURCE_URL"])
    (folder / "subprojects/xylem.wrap").write_text(wrap)


@pytest.fixture(scope="module")
def prefixes(tmp_path_factory):
    parent = tmp_path_factory.mktemp("parent")
    plain, with_tools = Prefix(tmp_path_factory.mktemp("plain")), Prefix(tmp_path_factory.mktemp("tools"))
    write_parent(parent)
    first = "--force-fallback-for=xylem", "-Dxylem:shm=disabled", "-Dxylem:verbs=disabled"
    run(
        "meson",
        "setup",
        "build",
        "--prefix",
        plain.folder,
        "--libdir=lib",
        *QUICK,
        *first,
        folder=parent,
        CC="clang",
    )
    plain.log = run("meson", "install", "-C", "build", folder=parent)

    second = (
        "-Dxylem:tools=enabled",
        "-Dxylem:shm=enabled",
        "-Dxylem:verbs=enabled",
        "-Dxylem:libfabric=disabled",
    )
    run("meson", "configure", "build", "--prefix", with_tools.folder, *second, folder=parent)
    run("meson", "install", "-C", "build", folder=parent)
    shutil.rmtree(parent)
    return plain, with_tools


def test_unasked_it_builds_and_installs_only_the_library_and_its_transport(prefixes):
    plain, _ = prefixes
    installed = {name.split(".so")[0] for name in files_under(plain.folder)}
    assert installed == {"bin/sum", "lib/libxylem", "lib/libxylem-libfabric"}
    assert "subprojects/xylem/libxylem-internal" in plain.log
    assert "xylem/tests" not in plain.log
    assert "xylem/tools" not in plain.log


def test_asked_it_installs_the_rest_but_for_the_transport_that_is_off(prefixes):
    _, with_tools = prefixes
    installed = files_under(with_tools.folder)
    assert {
        "bin/xylem-info",
        "include/xylem.h",
        "lib/pkgconfig/xylem.pc",
        "lib/libxylem-verbs.so",
    } < installed
    assert "lib/libxylem-libfabric.so" not in installed


def test_with_shm_off_the_parents_program_runs_over_the_transport_that_is_left(prefixes):
    plain, with_tools = prefixes
    output = plain.run(with_tools.command("xylem-run"), "-n", "3", "--", "sum", XYLEM_LOG="info", **TCP)
    assert_sums(output, 3)
    assert "libfabric on device" in output


def test_with_libfabric_off_the_parents_program_runs_over_shm(prefixes):
    _, with_tools = prefixes
    output = with_tools.run("xylem-run", "-n", "3", "--", "sum", XYLEM_LOG="info")
    assert_sums(output, 3)
    assert "shm on device" in output


@pytest.mark.parametrize(("index", "transport"), [(0, "shm"), (0, "verbs"), (1, "libfabric")])
def test_asking_for_a_transport_that_is_off_names_its_option(prefixes, index, transport):
    launch = prefixes[1].command("xylem-run"), "-n", "2", "--", "sum"
    result = attempt(*launch, **prefixes[index].variables, XYLEM_TRANSPORT=transport)
    assert result.returncode != 0
    assert f"-D{transport}=enabled" in result.stdout
