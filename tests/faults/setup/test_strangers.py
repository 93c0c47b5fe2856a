"""Strangers call a job's own sockets, which are found among its ranks' descriptors."""

import ipaddress
import os
import socket
import struct
import time
from contextlib import suppress
from pathlib import Path

from ranks import PATIENCE_SECONDS, Job, Process, cleanup, eventually, hello, run_tests

SILENT_CALLERS = 150  # more than any listener has room for
UNIX_LISTENING = 0x10000
HTTP = b"GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n"
WRONG_KEY = bytes(range(16))
CONTROL_HELLO = struct.pack("=IIQ", len(WRONG_KEY), 0, 0) + WRONG_KEY
# The header of libfabric's TCP providers: version, kind, length of the private data, and numbers of its own.
LIBFABRIC_HEADER = struct.Struct("!BBH28x")
LIBFABRIC_REQUEST = LIBFABRIC_HEADER.pack(3, 0, len(WRONG_KEY)) + WRONG_KEY

Address = tuple[str, int] | str


def own_rows(rank: Process, table: str, inode_column: int) -> list[list[str]]:
    folder = Path(f"/proc/{rank.child.pid}")
    sockets = set()
    for descriptor in (folder / "fd").iterdir():
        with suppress(FileNotFoundError):
            sockets.add(os.readlink(descriptor))
    path = folder / "net" / table
    rows = [line.split() for line in path.read_text().splitlines()[1:]] if path.exists() else []
    return [row for row in rows if f"socket:[{row[inode_column]}]" in sockets]


def listeners(rank: Process) -> set[tuple[str, int]]:
    """Its listening TCP sockets, and any UDP socket."""
    rows = [row for table in ("tcp", "tcp6") for row in own_rows(rank, table, 9) if row[3] == "0A"]
    found = set()
    for row in rows + own_rows(rank, "udp", 9) + own_rows(rank, "udp6", 9):
        host, port = row[1].split(":")
        packed = b"".join(struct.pack("=I", int(host[at : at + 8], 16)) for at in range(0, len(host), 8))
        found.add((str(ipaddress.ip_address(packed)), int(port, 16)))
    return found


def unix_names(rank: Process, kind: socket.SocketKind) -> list[str]:
    rows = own_rows(rank, "unix", 6)
    ready = [row for row in rows if kind == socket.SOCK_DGRAM or int(row[3], 16) & UNIX_LISTENING]
    return ["\0" + row[7][1:] for row in ready if int(row[4], 16) == kind and row[-1].startswith("@xylem-")]


def call(address: Address, greeting: bytes = b"") -> socket.socket:
    local = isinstance(address, str)
    assert local or address[0] == "127.0.0.1"
    caller = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) if local else socket.socket()
    cleanup.enter_context(caller).settimeout(PATIENCE_SECONDS)
    caller.connect(address)
    if greeting:
        caller.sendall(greeting)
    return caller


def answer_to(caller: socket.socket) -> bytes:
    """All that it hears before it is dropped."""
    heard = b""
    with suppress(ConnectionResetError):
        while more := caller.recv(4096):
            heard += more
    return heard


def pester(address: Address) -> list[socket.socket]:
    """Leaves callers that never finish a greeting. The job must end while they are still there."""
    call(address).close()
    return [call(address, b"x"), call(address, HTTP)] + [call(address) for _ in range(SILENT_CALLERS)]


def assert_job_ends_and_none_heard_a_word(ranks: list[Process], strangers: list[socket.socket]) -> None:
    for rank in ranks:
        rank.ends(0)
    assert {answer_to(stranger) for stranger in strangers} == {b""}


def test_strangers_at_the_root_get_nothing_and_hold_nobody_up() -> None:
    job = Job(3)
    root = job.start(0, "join sum=64")
    (address,) = eventually(lambda: listeners(root))
    assert answer_to(call(address, HTTP)) == b""
    refusal = answer_to(call(address, hello(1, 3, job.token[:-1])))
    assert (
        refusal[16:] == b"start-up: the job at this root has another token; check XYLEM_TOKEN and XYLEM_ROOT"
    )
    job.start(1, "join", token="another job's").fails("ARGUMENT", "another token")
    strangers = pester(address)
    others = [job.start(number, "join sum=64") for number in (1, 2)]
    assert_job_ends_and_none_heard_a_word([root, *others], strangers)


def test_strangers_at_the_control_ports_get_nothing_and_hold_nobody_up() -> None:
    job = Job(3, transport="shm")
    ranks = [job.start(number, "join await sum=64") for number in range(3)]
    strangers = []
    for rank in ranks:
        rank.await_words("done join")
        (address,) = listeners(rank)
        for greeting in (HTTP, CONTROL_HELLO, hello(1, 3, "another job's")):
            assert answer_to(call(address, greeting)) == b""
        strangers += pester(address)
    for rank in ranks:
        rank.release()
    assert_job_ends_and_none_heard_a_word(ranks, strangers)


def start_pair_with_the_caller_stopped(transport: str) -> tuple[Process, Process]:
    """Once released, rank 1 listens for a link that rank 0 cannot yet connect."""
    job = Job(2, transport=transport, log="debug")
    caller, callee = job.start(0, "join await sum=64"), job.start(1, "join await sum=64")
    caller.await_words("done join")
    callee.await_words("done join")
    caller.stop()
    caller.release()
    return caller, callee


def test_strangers_at_the_libfabric_port_get_nothing_and_hold_nobody_up() -> None:
    caller, callee = start_pair_with_the_caller_stopped("libfabric")
    control = listeners(callee)
    callee.release()
    (address,) = eventually(lambda: listeners(callee) - control)
    impostor = call(address, LIBFABRIC_REQUEST)
    callee.await_words("refused a stranger's connection")
    strangers = pester(address)
    caller.resume()
    assert_job_ends_and_none_heard_a_word([caller, callee], strangers)
    assert len(answer_to(impostor)) <= LIBFABRIC_HEADER.size


def test_strangers_at_the_unix_sockets_get_nothing_and_hold_nobody_up() -> None:
    caller, callee = start_pair_with_the_caller_stopped("shm")
    callee.release()
    (address,) = eventually(lambda: unix_names(callee, socket.SOCK_SEQPACKET))
    for greeting in (HTTP, WRONG_KEY[:8]):
        assert answer_to(call(address, greeting)) == b""

    (beacon,) = unix_names(callee, socket.SOCK_DGRAM)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(BrokenPipeError):
        sender.sendto(HTTP, beacon)
        raise AssertionError("the beacon took a message")

    # The real peer calls while the queue is full of strangers.
    callee.stop()
    strangers = pester(address)
    caller.resume()
    time.sleep(0.3)
    callee.resume()
    assert_job_ends_and_none_heard_a_word([caller, callee], strangers)


def test_a_job_on_loopback_listens_on_loopback_only() -> None:
    for host in ("127.0.0.1", "127.1", "localhost"):
        job = Job(2, host, transport="libfabric")
        root = job.start(0, "join sum=64 await")
        found = eventually(lambda: listeners(root))  # noqa: B023 (it is called at once)
        for rank in (job.start(1, "join sum=64 await"), root):
            rank.await_words("done sum")
            found |= listeners(rank)
        assert len(found) >= 4, found  # the root, two control ports and libfabric's
        assert all(ipaddress.ip_address(address).is_loopback for address, _ in found), found


run_tests(globals())
