"""Jobs that meet by their launchers' variables, which the tests set as those launchers do; and `ports`."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from harness import SkipError, run, run_tests
from members import BUILD, MEMBER, XYLEM_RUN, assert_fails, cluster, lacking, ports_of_job, require_namespaces

# Fixed ports are safe, since every job here has a network of its own.
MASTER = "MASTER_ADDR=127.0.0.1 MASTER_PORT=29500"
TORCHRUN = f"RANK=$r WORLD_SIZE=3 LOCAL_RANK=$r {MASTER}"
OPEN_MPI = "OMPI_COMM_WORLD_RANK=$r OMPI_COMM_WORLD_SIZE=3"
PMI = "PMI_RANK=$r PMI_SIZE=3"
SRUN = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=$r SLURM_STEP_NUM_TASKS=3"
OUTER_SRUN = (
    "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NODELIST=127.0.0.9 PMIX_RANK=1 PMIX_NAMESPACE=outer"
)
START_THREE = """
for r in 0 1 2; do eval "env $2 \\"\\$1\\" 2 &"; ranks="$ranks $!"; done
for rank in $ranks; do wait "$rank" || failed=1; done
exit "${failed:-0}"
"""
# As under sudo: the parent has the library mapped and runs as that user, and the member stays root.
BELOW_USER = """
import ctypes, os, subprocess, sys
ctypes.CDLL(os.path.abspath("ancestor/libpmix.so.2"))
child = subprocess.Popen(["sh", "-c", 'read _; exec "$0"', sys.argv[2]], stdin=subprocess.PIPE)
os.setuid(int(sys.argv[1]))
child.communicate()
sys.exit(child.returncode)
"""


def on_own_host(*command):
    require_namespaces()
    settings = ["-uXYLEM_RANK", "-uXYLEM_SIZE", "-uXYLEM_ROOT", "-uXYLEM_TOKEN", "XYLEM_TIMEOUT=60"]
    return run(*cluster(1), "env", *settings, *command)


def three(variables):
    """Shell text, in which $r is the rank."""
    return on_own_host("sh", "-c", START_THREE, "sh", MEMBER, variables)


def alone(variables, *command):
    return on_own_host(*variables.replace("$r", "1").split(), *(command or [MEMBER]))


def each(function, cases):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, cases))


def test_each_launchers_variables_make_a_job():
    for result in each(three, [TORCHRUN, f"RANK=$r WORLD_SIZE=3 {MASTER}", f"{OPEN_MPI} {MASTER}"]):
        ports_of_job(result, 3)
    ports_of_job(three(f"{PMI} XYLEM_ROOT=localhost:29400"), 3)


def test_the_root_is_one_past_the_master_port():
    for address, shown in ("127.0.0.1", "127.0.0.1"), ("::1", "[::1]"), ("[::1]", "[::1]"):
        result = alone(f"{TORCHRUN} MASTER_ADDR={address} XYLEM_TIMEOUT=50ms")
        assert_fails(result, "rank 0 is missing", f"{shown}:29501")


def test_plain_srun_finds_rank_0_on_the_steps_first_node():
    result = three(f"{SRUN} SLURM_STEP_NUM_NODES=1 SLURM_STEP_NODELIST=name.invalid")
    ports_of_job(result, 3)
    assert "has no token" in result.stderr
    for nodes in "127.0.0.5,127.0.0.1", "127.0.0.[5-7,9],127.0.0.1", "127.0.[0,1].[5]":
        result = alone(f"{SRUN} SLURM_STEP_NODELIST={nodes} XYLEM_PORTS=29400 XYLEM_TIMEOUT=50ms")
        assert_fails(result, "rank 0 is missing", "127.0.0.5:29400")


def test_two_steps_that_come_to_one_port_stay_apart():
    variables = f"{SRUN} SLURM_STEP_NODELIST=127.0.0.1 XYLEM_PORTS=29400 XYLEM_TIMEOUT=3 SLURM_STEP_ID=$r"
    result = three(variables)
    assert_fails(result, "another token")
    assert result.stderr.count("another job's token") == 1, result


def test_another_step_at_the_port_is_named_after_it_has_gone():
    variables = f"{SRUN} SLURM_STEP_NODELIST=127.0.0.1 XYLEM_PORTS=29400 SLURM_STEP_ID=$r"
    result = three(f"{variables} XYLEM_TIMEOUT=$((r ? 7 : 3))")
    assert_fails(result, "Connection refused; before that, a job with another token listened there")


def test_the_innermost_launcher_counts():
    whole_container = "RANK=0 WORLD_SIZE=1"
    cases = [f"{OUTER_SRUN} {TORCHRUN}", f"{whole_container} {OPEN_MPI} PMI_RANK=0 PMI_SIZE=1 {MASTER}"]
    for result in each(three, cases):
        ports_of_job(result, 3)
    ports_of_job(alone(f"{OUTER_SRUN} {TORCHRUN}", XYLEM_RUN, "-n", "2", "--", MEMBER), 2)


def test_a_container_hooks_copy_of_slurms_numbers_gives_way_to_mpirun():
    for tasks in 1, 2, 3:
        hook = f"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS={tasks} RANK=0 LOCAL_RANK=0 WORLD_SIZE={tasks}"
        ports_of_job(three(f"{hook} {OPEN_MPI} {MASTER}"), 3)


def test_variables_that_may_be_left_over_never_make_a_job_of_one():
    one = f"RANK=0 WORLD_SIZE=1 {MASTER}"
    assert_fails(alone(f"{one} LOCAL_RANK=0 {OPEN_MPI}"), "WORLD_SIZE is 1, but OMPI_COMM_WORLD_SIZE is 3")
    assert_fails(alone(f"{one} {SRUN}"), "WORLD_SIZE is 1, but SLURM_STEP_NUM_TASKS is 3")


def test_a_job_of_one_inside_a_larger_launch_is_never_quiet():
    torchrun = "RANK=0 LOCAL_RANK=0 WORLD_SIZE=1 TORCHELASTIC_RUN_ID=none"
    cases = {
        f"{torchrun} {OPEN_MPI}": "OMPI_COMM_WORLD_SIZE is 3",
        f"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 {SRUN}": "SLURM_STEP_NUM_TASKS is 3",
        "RANK=1 WORLD_SIZE=4": "WORLD_SIZE is 4",
        f"RANK=1 {MASTER}": "although RANK is 1",
        f"PMI_RANK=1 {MASTER}": "PMI_RANK is 1",
        "SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_JOB_ID=5": "SLURM_PROCID is 1",
        "MV2_COMM_WORLD_RANK=0 MV2_COMM_WORLD_SIZE=2": "MV2_COMM_WORLD_SIZE is 2",
        "MV2_COMM_WORLD_RANK=1": "MV2_COMM_WORLD_RANK is 1",
    }
    for variables, words in cases.items():
        result, meant = alone(variables), alone(f"{variables} XYLEM_SIZE=1")
        ports_of_job(result, 1)
        ports_of_job(meant, 1)
        assert "a job of one rank" in result.stderr and words in result.stderr, result
        assert not meant.stderr, meant


def test_a_launcher_inside_xylem_runs_job_of_one_is_never_quiet():
    outer = XYLEM_RUN, "-n", "1", "--", "env"
    inner = "OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_SIZE=2", MEMBER
    result = alone("", *outer, *inner)
    ports_of_job(result, 1)
    assert "xylem-run -n 1" in result.stderr and "OMPI_COMM_WORLD_SIZE is 2" in result.stderr, result
    for meant in alone("", *outer, "-uXYLEM_ROOT", *inner), alone("", *outer, MEMBER):
        ports_of_job(meant, 1)
        assert not meant.stderr, meant


def test_a_failed_start_names_the_variables_that_disagree():
    result = alone(f"{TORCHRUN} OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=8 XYLEM_TIMEOUT=50ms")
    assert_fails(result, "went by RANK and WORLD_SIZE, but OMPI_COMM_WORLD_SIZE is 8")


def test_a_rank_that_is_left_over_is_named_whichever_process_fails():
    for rank in 0, 1:
        variables = f"{TORCHRUN} RANK=0 {OPEN_MPI} OMPI_COMM_WORLD_RANK={rank} XYLEM_TIMEOUT=50ms"
        assert_fails(alone(variables), "went by RANK", f"OMPI_COMM_WORLD_RANK, which is {rank}")
    result = three(f"{TORCHRUN} RANK=0 {OPEN_MPI} XYLEM_TIMEOUT=2")
    assert_fails(result, "another root is waiting", "only one process is rank 0; this rank went by RANK")


def test_errors_name_the_variable_that_gave_the_root():
    for rank, address in (0, "name.invalid"), (1, "name.invalid"), (0, "127.0.0.1"), (1, "127.0.0.1"):
        variables = f"{TORCHRUN} RANK={rank} MASTER_ADDR={address} XYLEM_TIMEOUT=50ms"
        from_master, from_setting = alone(variables), alone(f"{variables} XYLEM_ROOT={address}:29400")
        assert_fails(from_master, "MASTER_ADDR")
        assert_fails(from_setting, "XYLEM_ROOT")
        assert "XYLEM_ROOT" not in from_master.stderr and "MASTER_" not in from_setting.stderr


def test_the_missing_half_of_the_master_is_named():
    assert_fails(alone(f"{TORCHRUN} MASTER_PORT="), "MASTER_PORT to go with MASTER_ADDR")
    assert_fails(alone(f"{TORCHRUN} MASTER_ADDR="), "MASTER_ADDR to go with MASTER_PORT")


def test_slurms_pitfalls_are_named():
    step = f"{SRUN} SLURM_STEP_NODELIST=name.invalid XYLEM_TIMEOUT=50ms"
    assert_fails(alone(step), "name.invalid", "if Slurm's names for nodes are not host names")
    assert_fails(alone(f"{step} SLURM_STEP_NUM_NODES=1 SLURM_PTY_PORT=4000"), "srun --pty", "XYLEM_SIZE=1")


def test_any_valid_master_port_works():
    for result in each(three, [f"{TORCHRUN} MASTER_PORT={port}" for port in (1, 65534, 65535)]):
        ports_of_job(result, 3)
    ports_of_job(three(f"{TORCHRUN} MASTER_PORT=65535 XYLEM_PORTS=29400-29410"), 3)


def test_a_program_in_a_batch_script_is_one_process():
    ports_of_job(alone(f"SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4 WORLD_SIZE=4 {MASTER}"), 1)


def test_settings_beat_the_launcher():
    ports_of_job(alone(f"{TORCHRUN} XYLEM_SIZE=1"), 1)
    assert_fails(alone(f"{TORCHRUN} XYLEM_ROOT=127.0.0.1:29400 XYLEM_TIMEOUT=50ms"), "127.0.0.1:29400")
    ports_of_job(three(f"{TORCHRUN} RANK=0 XYLEM_RANK=$r"), 3)


def test_a_launcher_that_does_not_lead_to_rank_0_is_named():
    assert_fails(alone(PMI), "the launcher (PMI) does not say where rank 0 is", "XYLEM_ROOT")
    daemons = f"{SRUN} SLURM_STEP_NODELIST=127.0.0.1"
    assert_fails(alone(f"{daemons} {OPEN_MPI}"), "the launcher (Open MPI) does not say where rank 0 is")


def test_a_bad_variable_is_named():
    for variable in "RANK=3", "WORLD_SIZE=many", "MASTER_PORT=65536":
        name, value = variable.split("=")
        assert_fails(alone(f"{TORCHRUN} {variable}"), f'the launcher\'s {name} is "{value}"')


def test_root_does_not_load_the_libpmix_of_another_users_ancestor():
    nobody = 65534
    if os.geteuid() != 0 or run("setpriv", f"--reuid={nobody}", "true").returncode != 0:
        raise SkipError("only root can have an ancestor that is another user")
    # The first entry point that each lacks tells which of the two was loaded.
    for folder, source in ("ancestor", "int unrelated;"), ("system", "int PMIx_Init;"):
        os.mkdir(folder)
        built = run("cc", "-shared", "-xc", "-", "-o", f"{folder}/libpmix.so.2", stdin=source)
        assert built.returncode == 0, built
    variables = {"PMIX_RANK": "0", "PMIX_NAMESPACE": "job", "LD_LIBRARY_PATH": "system"}
    for user, lacked in (0, "PMIx_Init"), (nobody, "PMIx_Finalize"):
        result = run(sys.executable, "-c", BELOW_USER, str(user), MEMBER, env=variables)
        assert_fails(result, f"libpmix.so.2 lacks {lacked}")


def test_ranks_of_a_host_share_a_range_that_just_holds_them():
    job = XYLEM_RUN, "-n", "8", "--", MEMBER
    assert sorted(ports_of_job(alone("XYLEM_PORTS=29400-29407", *job), 8)) == list(range(29400, 29408))
    assert_fails(alone("XYLEM_PORTS=29400-29406", *job), "every port of 29400-29406 is in use")


def test_the_roots_port_stays_free_for_the_next_communicator():
    assert 29501 not in ports_of_job(three(f"{TORCHRUN} XYLEM_PORTS=29501-29507"), 3)
    assert 29400 not in ports_of_job(
        three(f"{SRUN} SLURM_STEP_NODELIST=127.0.0.1 XYLEM_PORTS=29400-29406"), 3
    )


def test_every_listener_of_a_job_across_hosts_is_in_the_range():
    require_namespaces()
    if not (BUILD / "libxylem-libfabric.so").exists():
        lacking("xylem was built without libfabric")
    ports = ports_of_job(run(*cluster(2), MEMBER, "2", env={"XYLEM_PORTS": "29400-29415"}), 2)
    assert len(ports) > 4, "two ranks with two communicators have four control ports, and libfabric the rest"
    assert all(29400 <= port <= 29415 for port in ports), ports


if __name__ == "__main__":
    run_tests(globals())
