"""xylem-rig with real guests. A boot takes seconds, so each job checks several things."""

import os
import random
import re
import signal
import sys
import tempfile
import time
from pathlib import Path

from harness import (
    AWKWARD_WORDS,
    IN_RIG,
    LAUNCHER,
    alive,
    assert_all_end,
    children_of,
    launch,
    read_lines,
    run,
    run_tests,
    started,
    status_of,
)

# One processor boots sooner, where other tests share the machine.
SMALL = ("--cpus", "1")
WRITES = 50
PACKETS_PER_WRITE = 16
# The long ACK timeout (-u) keeps a slow machine from causing a resend.
WRITE_FROM_1_TO_2 = f"""
echo "rank $XYLEM_RANK $XYLEM_SIZE $(hostname) $XYLEM_ROOT $XYLEM_TOKEN $(cat /tmp/index)"
write="ib_write_bw -F -d rxe1 -x 1 -u 22 -s 65536 -n {WRITES}"
case $XYLEM_RANK in
    2) until busybox nc host2 7000; do sleep 0.2; done; $write host2 >&2;;
    3) $write >&2 &
       until ss -Hltn | grep -q :18515; do sleep 0.2; done; busybox nc -l -p 7000; wait $!;;
esac
"""
SHAPE_THE_NETWORK = """
test ! -e /sys/class/infiniband/rxe0
modprobe rdma_rxe
rdma link add mine type rxe netdev eth0
tc qdisc add dev eth0 root handle 1: netem delay 1ms
tc qdisc add dev eth0 parent 1: tbf rate 10mbit burst 64k latency 50ms
ip link add br0 type bridge
ip link add spare0 master br0 type dummy
ip -6 address show dev eth0 | grep -q fd77::1/64
modprobe --all nf_tables cls_u32 act_gact
"""


def test_a_guest_sees_the_callers_files_words_and_variables() -> None:
    noise = random.Random(1).randbytes(1 << 20)
    script = """
        set -e
        printf '%s|' "$@" "$XYLEM_LOG" "$FI_X" "$ASAN_OPTIONS" "$ASKED" "${PRIVATE-unset}" "$PWD"
        cat "$ELSEWHERE/noise" >/dev/stdout
        echo kept >result; echo kept >"$ELSEWHERE/shared/result"; echo lost >"$ELSEWHERE/result"
        touch /dev/shm/file
        grep -q 2 /proc/sys/kernel/randomize_va_space
        ibv_devinfo | grep -o PORT_ACTIVE >/dev/stderr
        setsid sleep 3000 &
    """
    with tempfile.TemporaryDirectory() as elsewhere:
        Path(elsewhere, "noise").write_bytes(noise)
        Path(elsewhere, "shared").mkdir()
        options = ("--env", "ASKED", "--env", f"ELSEWHERE={elsewhere}", "--share", f"{elsewhere}/shared")
        variables = {"XYLEM_LOG": "a\n'b", "FI_X": "c", "ASAN_OPTIONS": "d=1", "ASKED": "e", "PRIVATE": "f"}
        command = (LAUNCHER, *options, "--", "sh", "-c", script, "sh", *AWKWARD_WORDS)
        result = run("sh", "-c", '"$@" >output', "sh", *command, env=variables)
        assert (result.returncode, result.stderr) == (0, "PORT_ACTIVE\n"), result
        words = [*AWKWARD_WORDS, "a\n'b", "c", "d=1", "e", "unset", str(Path.cwd()), ""]
        assert Path("output").read_bytes() == os.fsencode("|".join(words)) + noise
        assert Path("result").read_text() == Path(elsewhere, "shared/result").read_text() == "kept\n"
        assert not Path(elsewhere, "result").exists()


def test_rdma_writes_cross_the_chosen_link_with_no_packet_resent() -> None:
    options = (
        "--hosts",
        "3",
        "-n",
        "4",
        "--links",
        "2",
        "--counters",
        "--setup",
        "echo $RIG_HOST >/tmp/index",
    )
    result = launch(*options, "--", "sh", "-c", WRITE_FROM_1_TO_2)
    assert result.returncode == 0, result
    rows = sorted(re.findall(r"^rank (.*)", result.stdout, re.MULTILINE))
    token = rows[0].split()[4]
    assert len(token) == 32
    assert rows == [
        f"{rank} 4 host{host} 10.77.0.1:29400 {token} {host}" for rank, host in enumerate((0, 0, 1, 2))
    ]

    counters = re.findall(r"^# (host\d rxe\d) sent_pkts (\d+) rcvd_pkts (\d+)$", result.stdout, re.MULTILINE)
    packets = {device: (int(sent), int(received)) for device, sent, received in counters}
    assert len(packets) == 6, result
    assert packets.pop("host1 rxe1")[0] == WRITES * PACKETS_PER_WRITE, result
    assert packets.pop("host2 rxe1")[1] == WRITES * PACKETS_PER_WRITE, result
    assert set(packets.values()) == {(0, 0)}, result


def test_setup_can_shape_the_network_and_the_first_failure_ends_the_job() -> None:
    script = """case $XYLEM_RANK in
        0) ls /sys/class/infiniband; trap '' TERM; touch stubborn; sleep 3000;;
        1) until [ -e stubborn ]; do sleep 0.1; done; kill -SEGV $$;;
    esac"""
    result = launch(*SMALL, "-n", "2", "--no-rxe", "--setup", SHAPE_THE_NETWORK, "--", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (128 + signal.SIGSEGV, "mine\n"), result
    assert "rank 1 on host0 failed with status 139 (Segmentation fault)" in result.stderr, result


def test_keep_going_lets_a_survivor_run_until_the_time_limit() -> None:
    script = "[ $XYLEM_RANK = 0 ] || exit 7; sleep 3000"
    result = launch(*SMALL, "-n", "2", "--keep-going", "--time-limit", "7s", "--", "sh", "-c", script)
    assert result.returncode == 7, result
    assert "has run for 7 s, its --time-limit" in result.stderr, result


def test_a_failed_setup_starts_no_rank() -> None:
    result = launch(*SMALL, "--no-rxe", "--setup", "echo the reason; false; true", "--", "echo", "started")
    assert (result.returncode, result.stdout) == (125, ""), result
    assert "the reason" in result.stderr, result
    assert "--setup failed on host0" in result.stderr, result


def test_output_is_live_and_ctrl_c_reaches_the_rank() -> None:
    script = "trap 'echo caught; exit' INT; echo ready; while :; do sleep 0.1; done"
    with started(*SMALL, "--no-rxe", "--", "sh", "-c", script) as rig:
        assert read_lines(rig, 1) == ["ready"]
        (qemu,) = children_of(rig.pid)
        os.killpg(rig.pid, signal.SIGINT)
        assert read_lines(rig, 1) == ["caught"]
        assert rig.wait() == 130
        assert not alive([qemu])


def test_sigkill_of_the_rig_leaves_no_qemu_even_a_hung_one() -> None:
    with started("--", "sleep", "3000") as rig:
        while not (guests := [child for child in children_of(rig.pid) if "qemu" in status_of(child)]):
            assert rig.poll() is None, rig.communicate()
            time.sleep(0.05)
        os.kill(guests[0], signal.SIGSTOP)
        rig.kill()
        assert_all_end(guests)


def test_a_slow_boot_shows_the_console() -> None:
    result = launch("--boot-timeout", "100ms", "--", "true")
    assert result.returncode == 125, result
    assert "the console of host0" in result.stderr, result


availability = run(IN_RIG, LAUNCHER, "--prepare")
if availability.returncode != 0:
    print(availability.stdout or f"Bail out! {availability.stderr}", end="")
    sys.exit(0 if availability.stdout else 1)
run_tests(globals())
