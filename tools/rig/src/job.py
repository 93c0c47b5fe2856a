"""Takes a job through boot, run and finish, and decides its exit status."""

import math
import os
import queue
import secrets
import signal
import threading
import time
from collections.abc import Callable
from functools import partial

import output
from guest import Guest, lay_cables
from kernel import Kernel
from options import Options
from system import EXIT_RIG_FAILED, EXIT_SIGNAL_BASE, EXIT_TIMED_OUT, say

# How long the other ranks get to report their own errors after one has failed.
REPORT_SECONDS = 5
# How long a rank gets to act on a signal.
SIGNAL_SECONDS = 3
# How long a guest gets to hand over the rest of its output once the job has been cut short.
FINISH_SECONDS = 10
# The longest wait in one piece; a signal that lands on another thread is handled after it.
WAKE_SECONDS = 0.5
FORWARDED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
STREAMS = {"stdout": 1, "stderr": 2}


def describe(status: int) -> str:
    """The guest's shell gives 128 + N for signal N, which a program may also exit with."""
    number = status - EXIT_SIGNAL_BASE
    cause = f" ({signal.strsignal(number)})" if 0 < number < signal.SIGRTMIN else ""
    return f"status {status}{cause}"


class Job:
    """Only the main thread touches the state; other threads and signal handlers queue calls for it."""

    def __init__(self, options: Options, kernel: Kernel) -> None:
        self.options = options
        self.kernel = kernel
        self.guests: list[Guest] = []
        self.calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.booting = set(range(options.hosts))
        self.running: set[int] = set()
        self.open_streams = options.hosts * len(STREAMS)
        self.status = 0
        self.cut_short = False
        self.signalled = False

    def run(self) -> int:
        for number in FORWARDED_SIGNALS:
            # Under nohup, a hang-up stays ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda caught, _: self.calls.put(partial(self.on_signal, caught)))
        try:
            if self.boot():
                self.run_ranks()
            if not self.booting:
                self.finish()
        finally:
            for guest in self.guests:
                guest.stop()
        return self.status

    def boot(self) -> bool:
        token = secrets.token_hex(16)
        for host, cables in enumerate(lay_cables(self.options)):
            self.guests.append(Guest(self.options, self.kernel, host, token, cables))
        for guest in self.guests:
            threading.Thread(target=self.listen, args=(guest,), daemon=True).start()
            for stream in STREAMS:
                threading.Thread(target=self.relay, args=(guest, stream), daemon=True).start()
        limit = self.options.boot_timeout
        if not self.wait_for(lambda: not self.booting or self.status != 0, limit):
            late = self.guests[min(self.booting)]
            self.fail(EXIT_RIG_FAILED)
            self.cut_short = True
            say(f"host{late.host} is not ready after {limit:g} s (see --boot-timeout); {late.console_tail()}")
        self.wait_for(lambda: not self.booting or self.cut_short, REPORT_SECONDS)
        return self.status == 0

    def run_ranks(self) -> None:
        self.running = set(range(self.options.ranks))
        self.tell_all("start")
        if not self.wait_for(lambda: self.ranks_done() or self.giving_up(), self.options.time_limit):
            say(f"the job has run for {self.options.time_limit:g} s, its --time-limit")
            self.fail(EXIT_TIMED_OUT)
            self.cut_short = True
        self.wait_for(lambda: self.ranks_done() or self.cut_short, REPORT_SECONDS)
        if self.running and not self.signalled:
            say(f"ending the ranks that still run: {', '.join(map(str, sorted(self.running)))}")
            self.signal_ranks(signal.SIGTERM)
        self.wait_for(self.ranks_done, SIGNAL_SECONDS)

    def finish(self) -> None:
        self.tell_all("finish")
        # Whoever reads our output may take their time over it, unless the job is being cut short.
        self.wait_for(lambda: self.open_streams == 0 or self.cut_short, 0)
        self.wait_for(lambda: self.open_streams == 0, FINISH_SECONDS)

    def ranks_done(self) -> bool:
        return not self.running

    def giving_up(self) -> bool:
        return self.cut_short or (self.status != 0 and not self.options.keep_going)

    def wait_for(self, condition: Callable[[], bool], seconds: float) -> bool:
        """Serves queued calls until the condition holds; false if time runs out. 0 is no limit."""
        deadline = time.monotonic() + (seconds or math.inf)
        while not condition():
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            try:
                self.calls.get(timeout=min(left, WAKE_SECONDS))()
            except queue.Empty:
                continue
        return True

    def fail(self, status: int) -> None:
        self.status = self.status or status

    def tell_all(self, order: str) -> None:
        for guest in self.guests:
            guest.tell(order)

    def signal_ranks(self, number: int) -> None:
        self.signalled = True
        self.tell_all(f"signal {signal.Signals(number).name}")

    def listen(self, guest: Guest) -> None:
        for words in guest.reports():
            self.calls.put(partial(self.on_report, guest, words))
        self.calls.put(partial(self.on_guest_lost, guest))

    def relay(self, guest: Guest, stream: str) -> None:
        try:
            output.relay(guest.ports[stream], STREAMS[stream])
        except OSError as error:
            self.calls.put(partial(self.on_output_failed, error))
            # The guest cannot finish while its output is blocked.
            with open(os.devnull, "wb") as nowhere:
                output.relay(guest.ports[stream], nowhere.fileno())
        self.calls.put(self.on_stream_closed)

    def on_report(self, guest: Guest, words: list[str]) -> None:
        match words:
            case ["ready"]:
                self.booting.discard(guest.host)
            case ["setup-failed", status]:
                say(f"--setup failed on host{guest.host} with {describe(int(status))}")
                self.fail(EXIT_RIG_FAILED)
                self.booting.discard(guest.host)
            case ["exit", rank, status]:
                self.running.discard(int(rank))
                if int(status) != 0 and not self.signalled:
                    say(f"rank {rank} on host{guest.host} failed with {describe(int(status))}")
                    self.fail(int(status))

    def on_guest_lost(self, guest: Guest) -> None:
        say(f"host{guest.host} stopped unexpectedly; {guest.console_tail()}")
        self.fail(EXIT_RIG_FAILED)
        self.running -= set(self.options.ranks_of(guest.host))
        self.cut_short |= bool(self.booting)

    def on_signal(self, number: int) -> None:
        self.fail(EXIT_SIGNAL_BASE + number)
        self.cut_short = True
        self.signal_ranks(number)

    def on_output_failed(self, error: OSError) -> None:
        if isinstance(error, BrokenPipeError):
            self.on_signal(signal.SIGPIPE)
        else:
            say(f"cannot pass on the ranks' output: {error.strerror}")
            self.fail(EXIT_RIG_FAILED)
            self.cut_short = True

    def on_stream_closed(self) -> None:
        self.open_streams -= 1
