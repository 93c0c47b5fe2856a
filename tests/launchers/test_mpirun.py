"""Jobs under the real mpirun, across network namespaces. OPEN_MPI is `system` or `conda-forge`."""

import functools
import os
import shutil
from pathlib import Path

from harness import SkipError, run, run_tests
from members import (
    BUILD,
    MEMBER,
    SOURCES,
    XYLEM_RUN,
    assert_fails,
    cluster,
    lacking,
    ports_of_job,
    require_namespaces,
)

CONDA = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "xylem/openmpi"
FROM_CONDA = os.environ["OPEN_MPI"] == "conda-forge"
OPTIONS = "--allow-run-as-root --oversubscribe --bind-to none --mca plm_rsh_agent cluster-shell"
MPI_OVER_TCP = "--mca pml ob1 --mca btl self,tcp --mca mpi_yield_when_idle 1"
# The first host runs mpirun, which finds its stand-in for ssh through PATH. It names its files after
# process numbers, which repeat from cluster to cluster, so each needs a temporary folder of its own.
ON_FIRST_HOST = """[ "$XYLEM_RANK" = 0 ] || exit 0
unset XYLEM_RANK XYLEM_SIZE XYLEM_ROOT XYLEM_TOKEN
mount --no-mtab -t tmpfs mpirun /dev/shm || exit
TMPDIR=/dev/shm XYLEM_TIMEOUT=60 PATH="$0:$PATH" "$@" &
mpirun=$!
{ sleep 20; [ -e /dev/shm/started ] || { echo "mpirun started no rank"; kill -KILL $mpirun; }; } &
wait $mpirun
"""
AS_EACH_RANK = "sh", "-c", ': >/dev/shm/started; exec "$@"', "sh"
LAUNCH_ATTEMPTS = 3


@functools.cache
def launcher():
    require_namespaces()
    if not FROM_CONDA:
        return shutil.which("mpirun.openmpi") or shutil.which("mpirun") or lacking("Open MPI is missing")
    if not (CONDA / "bin/mpirun").exists():
        if not shutil.which("micromamba"):
            raise SkipError("Open MPI 5 comes from conda-forge, and micromamba is not installed")
        result = run("micromamba", "create", "-y", "-p", str(CONDA), "-c", "conda-forge", "openmpi>=5")
        assert result.returncode == 0, result
    return str(CONDA / "bin/mpirun")


def mpirun(ranks_by_host, *command):
    hosts = ",".join(f"10.77.0.{host}:{ranks}" for host, ranks in enumerate(ranks_by_host, start=1))
    options = *OPTIONS.split(), *MPI_OVER_TCP.split(), "--host", hosts, "-n", str(sum(ranks_by_host))
    first_host = "sh", "-c", ON_FIRST_HOST, str(SOURCES / "tools/bench")
    launch = launcher(), *options, "-x", "XYLEM_TIMEOUT", *AS_EACH_RANK, *command
    # Open MPI 5's mpirun now and then stalls whatever the program is; one that has started no rank may retry.
    for _ in range(LAUNCH_ATTEMPTS):
        result = run(*cluster(len(ranks_by_host)), *first_host, *launch)
        if "mpirun started no rank" not in result.stdout:
            break
    return result


def build_with_mpi():
    launcher()
    if FROM_CONDA:
        flags = [f"-I{CONDA}/include", f"-L{CONDA}/lib", f"-Wl,-rpath,{CONDA}/lib", "-lmpi"]
    else:
        flags = run("pkg-config", "--cflags", "--libs", "ompi-c").stdout.split() or lacking("no mpi.h")
    xylem = f"-I{SOURCES}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lxylem"
    source = str(SOURCES / "tests/launchers/member.c")
    result = run("cc", "-D_GNU_SOURCE", "-DWITH_MPI", source, "-o", "with-mpi", *xylem, *flags)
    assert result.returncode == 0, result
    return "./with-mpi"


def test_ranks_on_three_hosts_make_three_communicators_with_no_setting_and_no_warning():
    result = mpirun([2, 1, 1], MEMBER, "3")
    ports_of_job(result, 4)
    assert "xylem" not in result.stderr, result


def test_the_program_may_use_mpi_too():
    program = build_with_mpi()
    ports_of_job(mpirun([2, 1], program, "2", "mpi-first"), 3)
    # Open MPI 5 cannot start in a process that is connected to PMIx already, as the manual says.
    if "(Open MPI) 4." in run(launcher(), "--version").stdout:
        ports_of_job(mpirun([2, 1], program, "2", "mpi-last"), 3)


def test_the_root_that_pmix_announces_is_in_the_range():
    """A firewall on each host refuses the ranks' connections to any other port; mpirun's stand already."""
    if not shutil.which("nft", path=f"{os.environ['PATH']}:/usr/sbin"):
        lacking("nft is missing")
    rules = """add table inet wall; add chain inet wall in { type filter hook input priority 0; };
        add rule inet wall in iif eth0 tcp flags == syn tcp dport != 29400-29415 reject with tcp reset"""
    job = "sh", "-c", 'nft "$1" && exec "$0" 2', MEMBER, " ".join(rules.split())
    ports_of_job(mpirun([1, 1], "env", "XYLEM_PORTS=29400-29415", *job), 2)
    assert_fails(mpirun([1, 1], "env", "XYLEM_PORTS=29416-29431", *job), "firewall")


def test_the_launchers_own_libpmix_is_loaded():
    result = mpirun([2], "env", "XYLEM_LOG=info", MEMBER)
    ports_of_job(result, 2)
    assert "PMIx comes from" in result.stderr, result
    assert (f"PMIx comes from {CONDA.resolve()}/" in result.stderr) == FROM_CONDA, result


def test_a_rank_that_never_joins_ends_the_others_at_their_deadline():
    script = '[ "$PMIX_RANK" != 1 ] || exec sleep 600; XYLEM_TIMEOUT=1 exec "$0"'
    assert_fails(mpirun([1, 1], "sh", "-c", script, MEMBER), "TIMEOUT", "PMIx could not")


def test_a_server_out_of_reach_is_named_and_a_root_makes_up_for_it():
    script = 'unset $(env | grep -o "^PMIX_SERVER_[A-Z0-9]*"); PMIX_SYSTEM_TMPDIR=$PWD TMPDIR=$PWD exec "$0"'
    result = mpirun([2], "sh", "-c", script, MEMBER)
    assert_fails(result, "does not say where rank 0 is, since PMIx could not reach the launcher")
    ports_of_job(mpirun([2], "env", "XYLEM_ROOT=127.0.0.1:29400", "sh", "-c", script, MEMBER), 2)


def test_a_scripts_copy_of_mpiruns_numbers_still_meets_through_pmix():
    script = 'RANK=$OMPI_COMM_WORLD_RANK WORLD_SIZE=2 LOCAL_RANK=0 exec "$0" 2'
    ports_of_job(mpirun([1, 1], "sh", "-c", script, MEMBER), 2)


def test_xylem_run_inside_mpirun_makes_a_job_of_its_own():
    ports_of_job(mpirun([1], XYLEM_RUN, "-n", "3", "--", MEMBER), 3)


if __name__ == "__main__":
    run_tests(globals())
