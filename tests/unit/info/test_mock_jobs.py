"""Runs `xylem-info --job` on this process, which plays the library's part with made-up answers."""

import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from random import Random

from harness import LAUNCHER as INFO
from harness import SkipError, run, run_tests

SCREEN_LINES, SCREEN_COLUMNS = 40, 160
THOUSAND = 1000
CANNOT_ASK = 3
LONE_SERVER = """
import os, socket, sys
server = socket.socket(socket.AF_UNIX)
server.bind(f"\\0xylem-job-{os.urandom(8).hex()}")
server.listen()
print(flush=True)
server.accept()[0].sendall(b"job\\t1\\t1\\t0\\nrank\\t0\\t0\\n")
sys.stdin.read()
"""


def line(*fields):
    return "\t".join(map(str, fields)) + "\n"


def wait(awaited, blame, culprit, group="world", call="allreduce #12", attention="waiting", seconds=5):
    return (
        "wait",
        f"id-{group}",
        group,
        0,
        call,
        seconds,
        awaited,
        attention,
        blame,
        culprit,
        f"it is {blame}",
    )


def answer(rank, *stalls):
    return line("rank", rank, len(stalls)) + "".join(line(kind, rank, *rest) for kind, *rest in stalls)


def job(size, *answers, others_answer=True):
    """Ranks that the answers do not mention are in no call."""
    members = (line("member", rank, f"node{rank // 8}", 5000 + rank) for rank in range(size))
    mentioned = {int(each.split("\t")[1]) for each in answers}
    rest = (answer(rank) for rank in range(size) if others_answer and rank not in mentioned)
    return "".join((line("job", 1, size, 0), *members, *answers, *rest))


@contextmanager
def serving(stream, hang_up):
    def serve():
        with suppress(OSError), server.accept()[0] as caller:
            caller.sendall(stream.encode(errors="surrogateescape"))
            if not hang_up:
                caller.recv(1)

    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"\0xylem-job-{secrets.token_hex(8)}")
        server.listen()
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield server
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join()


def ask(*streams, options=(), hang_up=False, status=1):
    with ExitStack() as stack:
        for stream in streams:
            stack.enter_context(serving(stream, hang_up))
        done = run(INFO, "--job", str(os.getpid()), *options)
    assert status in (None, done.returncode) and done.returncode >= 0, done
    if os.environ.get("SHOW_REPORTS") and not options:
        print(done.stdout + done.stderr, file=sys.stderr)
    return done.stdout + done.stderr


def facts(stream, **how):
    (found,) = json.loads(ask(stream, options=["--json"], **how).encode())["jobs"]
    return found


def culprits(stream):
    found = facts(stream)["culprits"]
    return [(each["fault"], [member["rank"] for member in each["members"]]) for each in found]


def shows(text, *parts):
    """The parts come in this order, on one screen."""
    assert re.search(".*".join(map(re.escape, parts)), text, re.DOTALL), text
    lines = text.splitlines()
    assert len(lines) <= SCREEN_LINES and max(map(len, lines)) <= SCREEN_COLUMNS, text


def test_a_job_is_well_with_posted_receives_and_ranks_that_are_gone():
    posted = answer(1, wait(2, "unknown", -1, call="recv from rank 2, tag 0", attention="posted"))
    text = ask(job(5, posted, line("gone", 3, "dead"), line("gone", 4, "left")), status=0)
    shows(
        text, "is well", "only posted", "no stalled call: ranks 0-2", "left the job: rank 4", "dead: rank 3"
    )


def test_a_ring_of_a_thousand_folds_and_a_silent_rank_comes_first():
    waits = (
        answer(rank, wait((rank - 1) % THOUSAND, "silent", 617, seconds=5 + rank / THOUSAND))
        for rank in range(THOUSAND)
        if rank != 617
    )
    shows(
        ask(job(THOUSAND, *waits, others_answer=False)),
        "Culprit\n  rank 617 (node77, pid 5617) does not answer",
        "rank 618 says",
        '999 ranks (0-616, 618-999): allreduce #12 in "world" for 5 s to 6 s, waiting for the rank 1 below',
        "do not answer: rank 617",
    )


def test_hundreds_of_groups_fold_by_the_shape_of_their_names_and_calls():
    def stall(rank):
        if rank % 4:
            return wait(rank - rank % 4, "late", 0, f"tensor {rank // 4}", f"allgather #{rank // 40}")
        return wait(rank - 4, "late", 0, "pipeline", f"recv from rank {rank - 4}, tag 7", seconds=9)

    shows(
        ask(job(THOUSAND, *(answer(rank, stall(rank)) for rank in range(1, THOUSAND)))),
        "rank 0 (node0, pid 5000) is late, and holds up 999 ranks (1-999)",
        '249 ranks (4-996 by 4): recv from rank *, tag 7 in "pipeline"',
        'allgather #* in 250 groups "tensor *"',
        "in no stalled call: rank 0",
    )


def test_hundreds_of_culprits_and_of_groups_with_unlike_names_fit_a_screen():
    draw = Random(1)
    ranks = draw.sample(range(THOUSAND), THOUSAND)
    answers = []
    for waiter, late in zip(ranks[::2], ranks[1::2], strict=True):
        name = "".join(draw.choices("abcdefgh", k=12))
        failure = ("broken", name, name, "XYLEM_ERR_ABORTED", f"{name} was aborted")
        answers.append(answer(waiter, wait(late, "late", late, name), failure))
    stream = job(THOUSAND, *answers)
    shows(ask(stream), "each of 497 ranks", "allreduce #12 in 500 groups", "XYLEM_ERR_ABORTED in 500 groups")
    assert sorted(members[0] for _, members in culprits(stream)) == sorted(ranks[1::2])


def test_a_deadlock_has_its_members_in_order_and_not_those_that_wait_for_it():
    awaited = {0: 4, 1: 0, 4: 2, 2: 3, 3: 4, 5: 6, 6: 5}
    stream = job(
        8, *(answer(rank, wait(peer, "deadlock", peer, f"g{rank}")) for rank, peer in awaited.items())
    )
    assert culprits(stream) == [("deadlock", [4, 2, 3]), ("deadlock", [5, 6])]
    shows(
        ask(stream),
        "deadlock joins ranks 2-4, and holds up ranks 0-1",
        "4 (node0, pid 5004) waits for rank 2",
    )


def test_a_deadlock_of_a_thousand_fits_a_screen_before_the_library_calls_it_one():
    peers = [(rank + 1) % THOUSAND for rank in range(THOUSAND)]
    calls = [wait(peer, "unmatched", peer, call=f"recv from rank {peer}, tag 0") for peer in peers]
    stream = job(THOUSAND, *(answer(rank, call) for rank, call in enumerate(calls)))
    assert culprits(stream) == [("deadlock", list(range(THOUSAND)))]
    shows(ask(stream), "a deadlock joins 1000 ranks (0-999)", "the rank 1 above")


def culprits_on_a_circle(news, heard):
    """Each of four ranks waits for the next. `heard` has a bit for each that knows the news."""
    blames = [news if heard >> rank & 1 else ("unknown", -1) for rank in range(4)]
    calls = [wait((rank + 1) % 4, *blames[rank], f"g{rank}") for rank in range(4)]
    return culprits(job(4, *(answer(rank, call) for rank, call in enumerate(calls))))


def test_a_deadlock_is_whole_once_any_member_has_found_it():
    for heard in range(1, 1 << 4):
        assert culprits_on_a_circle(("deadlock", -1), heard) == [("deadlock", [0, 1, 2, 3])], heard


def test_nobody_is_named_while_a_circle_may_be_either_a_deadlock_or_slow():
    for cause in ("late", "unmatched"):
        for heard in range(1, 1 << 3):
            assert not culprits_on_a_circle((cause, 3), heard), (cause, heard)


def test_nor_is_anybody_named_by_the_ranks_that_wait_for_such_a_circle():
    circle = answer(0, wait(1, "unknown", -1, "a")), answer(1, wait(0, "unknown", -1, "b"))
    assert not culprits(job(3, *circle, answer(2, wait(0, "deadlock", -1))))
    assert not culprits(job(4, *circle, answer(2, wait(0, "unknown", -1)), answer(3, wait(2, "late", 2))))


def test_a_ring_that_a_bad_link_stops_is_no_deadlock():
    assert culprits(job(4, *(answer(rank, wait((rank - 1) % 4, "blocked", 2)) for rank in range(4)))) == [
        ("unreachable", [2])
    ]
    assert not culprits(job(4, *(answer(rank, wait((rank - 1) % 4, "unknown", -1)) for rank in range(4))))


def test_a_rank_that_is_held_up_itself_is_not_the_culprit():
    chain = answer(0, wait(1, "late", 1)), answer(1, wait(2, "unknown", -1, "other"))
    assert culprits(job(3, *chain)) == [("late", [2])]
    assert facts(job(3, *chain))["culprits"][0]["holds_up"] == [0, 1]
    assert culprits(job(3, *chain, line("gone", 2, "dead"))) == [("dead", [2])]


def test_the_dead_rank_that_a_failure_names_is_the_culprit():
    failure = ("broken", 1, "world", "XYLEM_ERR_PEER_LOST", "rank 2 (node0, pid 5002) is gone")
    stream = job(4, answer(0, failure), answer(1, failure), line("gone", 2, "dead"), line("gone", 3, "dead"))
    assert culprits(stream) == [("dead", [2])]
    shows(ask(stream), "pid 5002) is dead", 'ranks 0-1: XYLEM_ERR_PEER_LOST in "world"')


def test_repeats_unknown_lines_and_further_fields_change_nothing():
    stalled = answer(0, wait(1, "late", 1))
    newer = stalled.replace("\n", "\tmore\nweather\t0\tfine\n")
    assert facts(job(3, newer, stalled, answer(1), answer(1))) == facts(job(3, stalled))


def test_a_groups_name_stays_text():
    name = 'a", "b\\%s\udcffé'
    assert facts(job(2, answer(0, wait(1, "late", 1, name))))["ranks"][0]["calls"][0]["group"] == (
        name.replace("\udcff", "\xff")
    )
    assert "\x1b" not in ask(job(2, answer(0, wait(1, "late", 1, "\x1b[2J"))))


def test_a_garbled_stream_never_crashes_the_command():
    draw = Random(2)
    blames = ("unknown", "silent", "late", "unmatched", "blocked", "deadlock")
    junk = ("", "-1", "-2", "3", "6", "9" * 30, "nan", "*", "x" * 20000, "\n", "gone", "broken")
    for _ in range(60):
        stalls = [wait(draw.randrange(-1, 6), draw.choice(blames), draw.randrange(-1, 6)) for _ in range(12)]
        fields = job(6, *(answer(rank, *stalls[rank::6]) for rank in range(6))).split("\t")
        for _ in range(draw.randrange(5)):
            fields[draw.randrange(len(fields))] = draw.choice(junk)
        ask("\t".join(fields), hang_up=True, status=None)
        json.loads(ask("\t".join(fields), options=["--json"], hang_up=True, status=None))


def test_every_job_of_a_process_is_shown_with_the_troubled_first():
    text = ask(job(2), job(3, answer(0, wait(1, "late", 1))), job(4))
    shows(text, "job of 3 ranks", "is late", "is well", "is well")


def test_ranks_are_not_blamed_when_the_asked_process_hangs_up():
    found = facts(job(3, answer(0, wait(1, "unknown", -1)), others_answer=False), hang_up=True)
    assert found["cut_short"] and not found["culprits"]


def test_a_refusal_and_a_newer_library_are_explained():
    shows(ask("", hang_up=True, status=CANNOT_ASK), "refuses this user", "as root")
    shows(ask(line("job", 2, "new"), status=CANNOT_ASK), "version 2", "came with the job's library")


@contextmanager
def child(*command, **how):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **how) as process:
        try:
            if not process.stdout.readline():
                raise SkipError(f"{command[0]} cannot run here")
            yield process.pid
        finally:
            process.kill()


def refusal(pid, *wrapper):
    done = run(*wrapper, INFO, "--job", str(pid))
    assert done.returncode == CANNOT_ASK and not done.stdout and done.stderr.count("\n") == 1, done
    return done.stderr


def test_a_process_with_no_job_of_its_own_is_explained():
    with serving(job(2), hang_up=False) as server:
        with child("sh", "-c", "echo; read -r _") as pid:
            shows(refusal(pid), "has no job", "not of its launcher")
        shows(refusal(pid), "there is no process")
        with child("sh", "-c", "echo; read -r _", pass_fds=[server.fileno()]) as pid:
            shows(refusal(pid), f"ask process {os.getpid()}")
    found = json.loads(run(INFO, "--json", "--job", str(os.getpid())).stdout)
    assert not found["jobs"] and "has no job" in found["problems"][0]["problem"]


def test_a_stopped_process_is_said_to_be_stopped():
    with child(sys.executable, "-c", LONE_SERVER) as pid:
        os.kill(pid, signal.SIGSTOP)
        os.waitpid(pid, os.WUNTRACED)
        shows(refusal(pid), "is stopped", f"kill -CONT {pid}")


def test_a_job_in_another_network_namespace_is_reached():
    with child("unshare", "--map-root-user", "--net", sys.executable, "-c", LONE_SERVER) as pid:
        assert "is well" in run(INFO, "--job", str(pid)).stdout


def test_a_network_namespace_that_cannot_be_entered_is_explained():
    if os.geteuid() != 0:
        raise SkipError("only root can make a namespace that its owner cannot enter")
    powerless = ("setpriv", "--bounding-set", "-sys_admin")
    with child("unshare", "--net", *powerless, sys.executable, "-c", LONE_SERVER) as pid:
        shows(refusal(pid, *powerless), "another network namespace", "inside the job's container")


def test_a_link_that_both_ends_report_is_shown_once_and_those_that_are_down_come_first():
    mended = line("link", 0, "mlx5_0:1", 9, "mlx5_0:1", "up", 40, 3, "retries ran out")
    dead = [
        line("link", 9, "mlx5_2:1", 1, "mlx5_1:1", "down", 12, 1, 'a "silent" link'),
        line("link", 1, "mlx5_1:1", 9, "mlx5_2:1", "down", 12, 1, 'a "silent" link'),
    ]
    flawed = line("link", 2, "mlx5_1:1", 99, "mlx5_1:1", "down", 1, 1, "there is no such rank")
    stream = job(16, answer(0) + mended + "".join(dead) + flawed)
    shows(
        ask(stream, status=0),
        "mlx5_1:1 of rank 1 (node0, pid 5001) to mlx5_2:1 of rank 9 (node1, pid 5009): down for 12 s",
        'a "silent" link',
        "up again for 40 s, after 3 failures",
    )
    links = facts(stream, status=0)["links"]
    assert [(each["rank"], each["peer"], each["state"]) for each in links] == [(1, 9, "down"), (0, 9, "up")]


run_tests(globals())
