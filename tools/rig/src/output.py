"""Relays a guest's output to the rig's own, in whole lines so that guests do not cut into each other's."""

import os
import secrets
import select
import socket
import threading

# Follows the last byte of a stream: closing a port would drop what QEMU has not yet passed on.
END_MARK = b"\0" + secrets.token_hex(16).encode()
# An unfinished line, such as a progress bar, is shown after this long.
PARTIAL_LINE_SECONDS = 0.2
READ_BYTES = 65536

writing = threading.Lock()


def write_all(descriptor: int, data: bytes) -> None:
    with writing:
        while data:
            try:
                data = data[os.write(descriptor, data) :]
            except BlockingIOError:
                select.select([], [descriptor], [])


def length_before_mark(data: bytes) -> int:
    """Leaves out a tail that may be the start of the end mark."""
    start = data.rfind(b"\0")
    return start if start >= 0 and END_MARK.startswith(data[start:]) else len(data)


def relay(source: socket.socket, descriptor: int) -> None:
    """Returns at the end mark, or when the guest has gone."""
    source.settimeout(PARTIAL_LINE_SECONDS)
    pending = b""
    while True:
        try:
            received = source.recv(READ_BYTES)
        except TimeoutError:
            ready = length_before_mark(pending)
        else:
            pending += received
            if not received or pending.endswith(END_MARK):
                break
            ready = pending.rfind(b"\n") + 1 if len(pending) < READ_BYTES else length_before_mark(pending)
        write_all(descriptor, pending[:ready])
        pending = pending[ready:]
    write_all(descriptor, pending.removesuffix(END_MARK))
