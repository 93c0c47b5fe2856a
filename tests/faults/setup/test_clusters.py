"""Start-up as clusters have it: other jobs nearby, and names and addresses that are not plain."""

import sys
import time

from hosts import Host, two_hosts
from ranks import PROGRAM, Job, Process, eventually, run_tests

IPV4 = ("10.9.0.1/24", "10.9.0.2/24")
MASTER = "LOCAL_RANK=0 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500"
HOLD_A_PORT = """
import socket, sys
with socket.create_server(("", int(sys.argv[1]))):
    print("listening", flush=True)
    sys.stdin.read()
"""
# It takes one call and hangs up, as a root does whose door is crowded. The root's name is gone by then.
HANG_UP_AND_FORGET_NAMES = """
import pathlib, socket, sys
with socket.create_server(("", int(sys.argv[1]))) as server:
    print("listening", flush=True)
    with server.accept()[0]:
        pathlib.Path("/etc/hosts").write_text("127.0.0.1 localhost")
    with server.accept()[0]:
        print("called again", flush=True)
"""


def launch(host, variables, steps="join sum=64"):
    return Process([*host.entry, "env", *variables.split(), PROGRAM, *steps.split()], {})


def await_listeners(host, count):
    eventually(lambda: len(host.run("ss -Hltn").splitlines()) >= count)


def assert_jobs_stay_apart(place, first, second):
    """Each job has a rank that is late. A stranger in its place would find that its sum has another size."""
    host = Host("node0")
    ranks = [launch(host, f"{place.format(0)} {first}", "join sum=1")]
    await_listeners(host, 1)
    ranks.append(launch(host, f"{place.format(1)} {second}", "join sum=2"))
    time.sleep(0.5)
    ranks.append(launch(host, f"{place.format(1)} {first}", "join sum=1"))
    ranks[0].ends(0)
    ranks.append(launch(host, f"{place.format(0)} {second}", "join sum=2"))
    for rank in ranks:
        rank.ends(0)


def test_the_launchers_identity_keeps_strangers_out_however_the_root_was_found():
    torchrun, srun = f"RANK={{0}} WORLD_SIZE=2 {MASTER}", "SLURM_PROCID={0} SLURM_STEP_NUM_TASKS=2"
    runs, steps = ("TORCHELASTIC_RUN_ID=a", "TORCHELASTIC_RUN_ID=b"), ("SLURM_STEP_ID=0", "SLURM_STEP_ID=1")
    root = "XYLEM_ROOT=127.0.0.1:29400"
    assert_jobs_stay_apart(torchrun, *runs)
    assert_jobs_stay_apart(f"{torchrun} {root} XYLEM_TOKEN=same", *runs)
    assert_jobs_stay_apart(f"{torchrun} {srun}", *steps)
    assert_jobs_stay_apart(f"{srun} {root} XYLEM_RANK={{0}} XYLEM_SIZE=2", *steps)
    mpirun = f"OMPI_COMM_WORLD_RANK={{0}} OMPI_COMM_WORLD_SIZE=2 {root}"
    assert_jobs_stay_apart(mpirun, "PMIX_NAMESPACE=a", "PMIX_NAMESPACE=b")


def test_settings_still_join_two_launches_into_one_job():
    host, job = Host("node0"), "XYLEM_SIZE=2 XYLEM_ROOT=127.0.0.1:29400 SLURM_PROCID=0"
    for tasks in 1, 2:
        launches = [f"XYLEM_RANK={n} SLURM_JOB_ID={n} SLURM_STEP_NUM_TASKS={tasks}" for n in range(2)]
        for rank in [launch(host, f"{job} {variables}") for variables in launches]:
            rank.ends(0)


def test_an_mpirun_whose_ranks_are_in_different_slurm_steps_is_one_job():
    host, job = Host("node0"), "OMPI_COMM_WORLD_SIZE=2 XYLEM_ROOT=127.0.0.1:29400 SLURM_STEP_NUM_TASKS=2"
    for rank in [launch(host, f"{job} OMPI_COMM_WORLD_RANK={n} SLURM_STEP_ID={n}") for n in range(2)]:
        rank.ends(0)


def test_a_second_root_that_nothing_tells_from_the_first_fails():
    host = Host("node0")
    launch(host, f"RANK=0 WORLD_SIZE=2 {MASTER}")
    await_listeners(host, 1)
    launch(host, f"RANK=0 WORLD_SIZE=2 {MASTER}").fails("RESOURCE", "its own MASTER_PORT or XYLEM_TOKEN")


def test_a_rank_on_a_spare_port_is_not_taken_for_the_root():
    host, job = Host("node0"), f"WORLD_SIZE=6 {MASTER} XYLEM_PORTS=30000-30005"
    ranks = [launch(host, f"{job} RANK={number}") for number in range(5)]
    await_listeners(host, 5)
    ranks[0].stop()
    ranks.append(launch(host, f"{job} RANK=5"))
    time.sleep(3)
    ranks[0].resume()
    for rank in ranks:
        rank.ends(0)


def test_a_firewall_needs_only_the_port_after_the_masters_and_those_that_the_kernel_gives_out():
    host = Host("node0")
    host.run("nft add table ip wall; nft 'add chain ip wall in { type filter hook input priority 0; }'")
    host.run("nft 'add rule ip wall in tcp dport != { 29501, 32768-60999 } drop'")
    for rank in [launch(host, f"RANK={number} WORLD_SIZE=2 {MASTER}") for number in range(2)]:
        rank.ends(0)


def test_ranks_that_cannot_reach_their_parents_are_named_before_those_that_have_not_come():
    host = Host("node0")
    host.run("nft add table ip wall; nft 'add chain ip wall in { type filter hook input priority 0; }'")
    job = Job(6)
    host.run(f"nft 'add rule ip wall in tcp dport != {job.port} tcp flags == syn drop'")
    ranks = [job.start(number, "join", host.entry) for number in range(5)]
    ranks[0].await_words("has not reached rank")


def test_a_job_that_waits_for_a_rank_blocks_no_other_on_its_port_or_the_next():
    host, job = Host("node0"), f"WORLD_SIZE=2 {MASTER}"
    waiting = launch(host, f"{job} RANK=0 TORCHELASTIC_RUN_ID=a")
    await_listeners(host, 1)
    # The store of a torchrun with the next port can start, and is no obstacle to any job.
    Process([*host.entry, sys.executable, "-c", HOLD_A_PORT, "29501"], {}).await_words("listening")
    for other in "TORCHELASTIC_RUN_ID=b", "TORCHELASTIC_RUN_ID=a MASTER_PORT=29501":
        for rank in [launch(host, f"{job} RANK={number} {other}") for number in range(2)]:
            rank.ends(0)
    launch(host, f"{job} RANK=1 TORCHELASTIC_RUN_ID=a").ends(0)
    waiting.ends(0)


def test_rank_0_need_not_be_on_the_first_node_that_slurm_lists():
    hosts = two_hosts(IPV4)
    step = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=6 SLURM_STEP_NODELIST=10.9.0.[1-2]"
    plain = ["SLURM_NODEID=0", "SLURM_NODEID=1"]
    heterogeneous = ["SLURM_NODEID=1 SLURMD_NODENAME=10.9.0.1", "SLURM_NODEID=0 SLURMD_NODENAME=10.9.0.2"]
    places = [(number, 1 - number // 3, number % 3) for number in range(6)]
    for nodes in plain, heterogeneous:
        for rank in [
            launch(hosts[node], f"{step} {nodes[node]} SLURM_PROCID={number} SLURM_LOCALID={task}")
            for number, node, task in places
        ]:
            rank.ends(0)


def start_eight(hosts, job, **settings_of_host_1):
    """So many that some have a parent other than the root."""
    return [
        job.start(
            number, "join sum=64 greet", hosts[number % 2].entry, **(settings_of_host_1 if number % 2 else {})
        )
        for number in range(8)
    ]


def test_a_name_that_resolves_late_is_waited_for_and_said_so():
    hosts = two_hosts(IPV4)
    for host in hosts:
        host.knows_names("127.0.0.1 localhost")
    ranks = start_eight(hosts, Job(8, "job-0.test"))
    for rank in ranks[:2]:
        rank.await_words("waits for")
        assert "job-0.test" in rank.output, rank.output
    for host in hosts:
        host.run("echo 10.9.0.1 job-0.test >>/etc/hosts")
    for rank in ranks:
        rank.ends(0)


def test_a_rank_that_calls_again_does_not_need_the_name_again():
    host = Host("node0")
    host.knows_names("127.0.0.1 localhost job-0.test")
    job = Job(2, "job-0.test")
    root = Process([*host.entry, sys.executable, "-c", HANG_UP_AND_FORGET_NAMES, str(job.port)], {})
    root.await_words("listening")
    job.start(1, "join", host.entry)
    root.ends(0, "called again")


def test_a_service_address_that_rank_0_does_not_own_leads_to_it():
    hosts = two_hosts(IPV4)
    for host in hosts:
        host.run("ip route add 10.96.0.0/24 dev cable; nft add table ip service")
        host.run("nft 'add chain ip service out { type nat hook output priority 0; }'")
        host.run("nft add rule ip service out ip daddr 10.96.0.7 dnat to 10.9.0.1")
    for rank in start_eight(hosts, Job(8, "10.96.0.7")):
        rank.ends(0, "done greet over shm,libfabric")


def test_a_late_root_is_found_behind_a_service_that_forwards_one_port_and_drops_the_rest():
    hosts = two_hosts(IPV4)
    hosts[1].run("ip route add 10.96.0.0/24 via 10.9.0.1; nft add table ip service")
    hosts[1].run("nft 'add chain ip service out { type nat hook output priority 0; }'")
    hosts[1].run("nft add rule ip service out ip daddr 10.96.0.7 tcp dport 29501 dnat to 10.9.0.1")
    job = f"WORLD_SIZE=2 {MASTER} MASTER_ADDR=10.96.0.7 XYLEM_TIMEOUT=40s"
    early = launch(hosts[1], f"{job} RANK=1")
    early.await_words("waits for rank 0")
    launch(hosts[0], f"{job} RANK=0").ends(0)
    early.ends(0)


def test_a_service_address_that_leads_nowhere_is_named():
    Job(2, "10.96.0.7", timeout="1s").start(0, "join", Host("node0").entry).fails(
        "TIMEOUT", "10.96.0.7 is not an address of rank 0's own host"
    )


def test_a_rank_0_that_calls_itself_localhost_says_so():
    Job(2, "localhost", timeout="1s").start(0, "join").fails("TIMEOUT", "listens on loopback only")


def test_scoped_ipv6_addresses_work_where_the_hosts_number_their_interfaces_differently():
    hosts = two_hosts(("fe80::1/64 nodad", "fe80::2/64 nodad"))
    indices = {host.run("ip -o link show cable").split(":")[0] for host in hosts}
    assert len(indices) == 2, indices
    for rank in start_eight(hosts, Job(8, "[fe80::1%cable]")):
        rank.ends(0, "done greet over shm,libfabric")


def test_a_host_without_memfd_goes_on_over_the_network_and_says_why():
    job = Job(2)
    for rank in [job.start(number, "no-memfd join sum=1024 sum-allocated=1024") for number in range(2)]:
        rank.ends(0, "over libfabric", "refuses memfd_create")
    job = Job(2, transport="shm")
    for rank in [job.start(number, "no-memfd join") for number in range(2)]:
        rank.fails("RESOURCE", "refuses memfd_create")


def test_start_up_says_whom_it_waits_for_long_before_its_deadline():
    job, rootless = Job(8), Job(2)
    ranks = [job.start(number, "join") for number in (0, 1, 2, 3, 4, 6)]
    alone = rootless.start(1, "join")
    ranks[0].await_words("of 8 ranks, ranks 5, 7 have not joined yet")
    alone.await_words(f"waits for rank 0 (cannot connect to 127.0.0.1:{rootless.port}")
    for rank in [*ranks, job.start(5, "join"), job.start(7, "join")]:
        rank.ends(0)


run_tests(globals())
