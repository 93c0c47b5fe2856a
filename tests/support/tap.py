"""Runs a file's test functions, and reports them in TAP."""

import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext


class SkipError(Exception):
    """This machine cannot run the test."""


def report(
    names: Mapping[str, Callable[[], None]],
    chosen: Sequence[str],
    around: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> None:
    """Runs the tests that have a chosen part in their name, or all if none is chosen, and then exits."""
    parts = chosen or [""]
    tests = [name for name in names if name.startswith("test_") and any(part in name for part in parts)]
    print(f"1..{len(tests)}")
    failed = False
    for number, name in enumerate(tests, start=1):
        try:
            with around():
                names[name]()
            print(f"ok {number} - {name}", flush=True)
        except SkipError as reason:
            print(f"ok {number} - {name} # SKIP {reason}", flush=True)
        except Exception:
            traceback.print_exc()
            print(f"not ok {number} - {name}", flush=True)
            failed = True
    sys.exit(failed)
