"""xylem-run, as its users meet it."""

import errno
import os
import pty
import signal
import socket
import sys
from pathlib import Path

from harness import (
    AWKWARD_WORDS,
    LAUNCHER,
    SkipError,
    alive,
    assert_all_end,
    children_of,
    launch,
    read_lines,
    run,
    run_tests,
    started,
)

# Prints its own process and that of a child in another session; neither heeds a polite signal.
STUBBORN_FAMILY = "trap '' INT TERM HUP; setsid sleep 300 & echo $$ $!; wait"
PRINT_CPUS = (sys.executable, "-c", "import os; os.write(1, b'%r\\n' % sorted(os.sched_getaffinity(0)))")
COUNT_INTERRUPTS = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
os.write(1, b"ready\\n")
signal.sigwait([signal.SIGINT])
os.write(1, b"twice\\n" if signal.sigtimedwait([signal.SIGINT], 0.5) else b"once\\n")
"""


def numbers_in(lines: list[str]) -> list[int]:
    return [int(word) for line in lines for word in line.split()]


def test_ranks_share_a_root_and_a_token_that_is_new_for_each_job() -> None:
    script = "echo $XYLEM_RANK $XYLEM_SIZE $XYLEM_ROOT $XYLEM_TOKEN"
    rows = sorted(launch("-n", "3", "--", "sh", "-c", script, env={"XYLEM_RANK": "9"}).stdout.splitlines())
    root, token = rows[0].split()[2:]
    assert rows == [f"{rank} 3 {root} {token}" for rank in range(3)]
    assert root.startswith("127.0.0.1:")
    assert len(token) == 32
    assert launch("-n", "1", "sh", "-c", script).stdout.split()[3] != token


def test_the_root_port_is_reserved_and_can_be_listened_on_again_and_again() -> None:
    with started("-n", "1", "sh", "-c", "echo $XYLEM_ROOT; sleep 300") as launcher:
        address = ("127.0.0.1", int(read_lines(launcher, 1)[0].split(":")[1]))
        with socket.socket() as stranger:
            try:
                stranger.bind(address)
                raise AssertionError("the port was free for anyone")
            except OSError as error:
                refusal = error.errno
        assert refusal == errno.EADDRINUSE
        for _ in range(3):
            with socket.create_server(address) as listener, socket.create_connection(address, timeout=20):
                listener.accept()[0].close()


def test_arguments_stay_text() -> None:
    assert launch("-n", "1", "--", "printf", "%s|", *AWKWARD_WORDS).stdout.split("|")[:-1] == AWKWARD_WORDS


def test_the_rank_count_is_taken_as_people_type_it() -> None:
    for spelling in (["-n2"], ["-np", "2"], ["--ranks=2"], ["-n", "2", "--"]):
        assert launch(*spelling, "echo", "-n", "x").stdout == "xx", spelling


def test_a_bad_command_line_is_explained() -> None:
    for arguments, advice in (
        (["true"], "how many ranks"),
        (["-n", "2"], "no command"),
        (["-n", "0", "true"], "from 1 to"),
        (["-n", "2x", "true"], "not '2x'"),
        (["-n", "4294967298", "true"], "from 1 to"),
        (["-n"], "-n needs a value"),
        (["--wrong", "true"], "--help"),
    ):
        result = launch(*arguments)
        assert result.returncode == 2, result
        assert advice in result.stderr, result


def test_a_command_that_cannot_run_gives_the_status_that_a_shell_would() -> None:
    Path("plain").touch()
    for command, status in (("./absent", 127), ("./plain", 126)):
        result = launch("-n", "2", command)
        assert result.returncode == status, result
        assert f"cannot run '{command}'" in result.stderr, result


def test_only_rank_0_reads_standard_input() -> None:
    script = '[ $XYLEM_RANK != 0 ] || sleep 0.2; echo "$XYLEM_RANK:$(cat)"'
    assert sorted(run(LAUNCHER, "-n", "2", "sh", "-c", script, stdin="words").stdout.split()) == [
        "0:words",
        "1:",
    ]


def test_ranks_get_separate_cpus_only_when_there_are_enough() -> None:
    allowed = sorted(os.sched_getaffinity(0))[:2]
    if len(allowed) < 2:
        raise SkipError("needs two CPUs")

    def cpus(*options: str) -> list[str]:
        confined = ("taskset", "-c", ",".join(map(str, allowed)))
        return sorted(run(*confined, LAUNCHER, *options, *PRINT_CPUS).stdout.splitlines())

    assert cpus("-n", "2") == sorted(str([cpu]) for cpu in allowed)
    assert cpus("-n", "2", "--no-bind") == [str(allowed)] * 2
    assert cpus("-n", "3") == [str(allowed)] * 3


def test_after_a_failure_the_others_may_report_and_are_then_ended() -> None:
    script = f"""case $XYLEM_RANK in
        0) until [ -s first ] && ! kill -0 $(cat first) 2>&-; do sleep 0.05; done
           echo peer lost >&2; exit 1;;
        1) {STUBBORN_FAMILY};;
        2) echo $$ >first; exit 7;;
    esac"""
    result = launch("-n", "3", "sh", "-c", script)
    assert result.returncode == 7, result
    for words in ("rank 2 (pid", "exited with status 7", "peer lost", "ending 1 remaining rank"):
        assert words in result.stderr, result
    family = numbers_in([result.stdout])
    assert len(family) == 2
    assert not alive(family)


def test_keep_going_lets_a_survivor_outlast_the_grace_period() -> None:
    script = "[ $XYLEM_RANK = 0 ] || kill -KILL $$; sleep 6; echo survived"
    result = launch("-n", "2", "--keep-going", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (137, "survived\n"), result
    assert "rank 1" in result.stderr, result
    assert "killed by signal 9" in result.stderr, result


def test_a_job_that_succeeds_leaves_no_orphan() -> None:
    result = launch("-n", "2", "sh", "-c", "setsid sleep 300 & echo $!")
    assert (result.returncode, result.stderr) == (0, ""), result
    orphans = numbers_in([result.stdout])
    assert len(orphans) == 2
    assert not alive(orphans)


def test_signals_reach_the_ranks_and_set_the_status() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        script = f"trap 'echo caught; exit' {number:d}; echo ready; while :; do sleep 0.05; done"
        with started("-n", "2", "sh", "-c", script) as launcher:
            read_lines(launcher, 2)
            launcher.send_signal(number)
            assert read_lines(launcher, 2) == ["caught"] * 2
            assert launcher.wait() == 128 + number


def test_ctrl_c_at_a_terminal_reaches_each_rank_once() -> None:
    launcher, terminal = pty.fork()
    if launcher == 0:
        os.execv(LAUNCHER, [LAUNCHER, "-n", "2", sys.executable, "-c", COUNT_INTERRUPTS])
    with os.fdopen(terminal, "rb") as screen:
        assert [screen.readline().strip() for _ in range(2)] == [b"ready"] * 2
        os.write(terminal, b"\x03")
        assert [screen.readline().strip().removeprefix(b"^C") for _ in range(2)] == [b"once"] * 2
        assert os.waitstatus_to_exitcode(os.waitpid(launcher, 0)[1]) == 130


def test_under_nohup_a_hang_up_is_ignored() -> None:
    script = 'kill -HUP $PPID $$; sleep 0.2; echo "still here"'
    result = run("nohup", LAUNCHER, "-n", "1", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (0, "still here\n"), result


def test_sigkill_of_the_launcher_its_group_or_its_keeper_leaves_nothing() -> None:
    for victim in ("front", "group", "keeper"):
        with started("-n", "2", "sh", "-c", STUBBORN_FAMILY) as launcher:
            family = numbers_in(read_lines(launcher, 2))
            (keeper,) = children_of(launcher.pid)
            assert alive(family) == family
            os.kill({"front": launcher.pid, "group": -launcher.pid, "keeper": keeper}[victim], signal.SIGKILL)
            assert_all_end([*family, keeper])
            assert launcher.wait() in (-signal.SIGKILL, 137)


run_tests(globals())
