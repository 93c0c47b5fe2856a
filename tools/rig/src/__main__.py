"""xylem-rig: runs a job's ranks in QEMU guests that are joined by soft-RoCE."""

import signal
import sys

import kernel
import options
import system
from job import Job


def main() -> int:
    chosen = options.parse(sys.argv[1:])
    try:
        system.check_requirements(chosen.kvm)
        cached = kernel.ensure_cached()
        return 0 if chosen.prepare else Job(chosen, cached).run()
    except (system.RigError, OSError) as error:
        system.say(str(error))
        return system.EXIT_RIG_FAILED
    except KeyboardInterrupt:
        return system.EXIT_SIGNAL_BASE + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
