"""What xylem-rig and in-rig do before any guest boots."""

from pathlib import Path

from harness import IN_RIG, launch, run, run_tests


def fake_rig(body: str) -> str:
    rig = Path("rig").resolve()
    rig.write_text(f"#!/bin/sh\n{body}\n")
    rig.chmod(0o755)
    return str(rig)


def test_a_bad_command_line_is_explained() -> None:
    for arguments, advice in (
        (["--hosts", "2"], "no command"),
        (["--hosts", "0", "true"], "from 1 to"),
        (["--hosts", "3", "-n", "2", "true"], "without a rank"),
        (["--memory", "2", "true"], "such as 512M"),
        (["--time-limit", "soon", "true"], "such as 90"),
        (["--share", "absent", "true"], "not a folder"),
        (["--env", "a b", "true"], "NAME=VALUE"),
    ):
        result = launch(*arguments)
        assert result.returncode == 2, result
        assert advice in result.stderr, result


def test_times_are_spelt_as_in_the_timeout_setting() -> None:
    for time in ("90", "500ms", "30 s", "1.5 min", "10M", "2 hours", "none"):
        result = launch("--time-limit", time, "--boot-timeout", "5minutes")
        assert "no command" in result.stderr, result


def test_a_missing_rig_is_a_skip_with_its_reason() -> None:
    rig = fake_rig("echo no qemu >&2; exit 125")
    for arguments, status in ((["./test"], 77), (["./test", "--tap"], 0)):
        result = run(IN_RIG, rig, "--", *arguments, env={"CI": ""})
        assert result.returncode == status, result
        assert result.stdout == "1..0 # SKIP the rig cannot run here: no qemu\n", result


def test_a_missing_rig_is_a_failure_in_ci() -> None:
    result = run(IN_RIG, fake_rig("echo no qemu >&2; exit 125"), "--", "./test", "--tap", env={"CI": "true"})
    assert (result.returncode, result.stdout) == (1, ""), result
    assert "no qemu" in result.stderr, result


def test_a_failure_inside_the_rig_is_never_a_skip() -> None:
    rig = fake_rig('[ "$1" = --prepare ] || { printf "%s|" "$@"; exit 125; }')
    result = run(IN_RIG, rig, "--", "two words", "--tap", env={"CI": ""})
    assert (result.returncode, result.stdout) == (125, "--|two words|--tap|"), result


run_tests(globals())
