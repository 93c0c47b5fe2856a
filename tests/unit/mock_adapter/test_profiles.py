"""Whole jobs on hosts of the mock's profiles. The hosts are namespaces, and the adapters are preloaded."""

import csv
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from cluster import NETWORKS, Network
from ranks import Job, cleanup, run_tests

LIBRARY = Path(os.environ["MOCK_HOST_LIBRARY"])
RAILS = [f"mlx5_{rail}" for rail in range(8)]
# The stand-in's carrier would take 70 MB for each endpoint.
SMALL_CARRIER = {"FI_OFI_RXM_MSG_RX_SIZE": "16", "FI_OFI_RXM_BUFFER_SIZE": "256", "FI_UNIVERSE_SIZE": "4"}


class MockJob:
    """`mock` holds the variables of all hosts, and `odd` those of single ones, by their number."""

    def __init__(self, profile, steps, hosts=2, each=1, mock=None, odd=None, **settings):
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.ranks = []
        job = Job(hosts * each, f"{NETWORKS['front']}.1", **settings)
        for number, host in enumerate(Network(hosts).hosts):
            variables = {
                "LD_PRELOAD": LIBRARY,
                "MOCK_PROFILE": profile,
                "MOCK_FOLDER": self.folder,
                "MOCK_HOST": number + 1,
                "LD_LIBRARY_PATH": "",  # Meson's would give every profile the stand-in for libfabric
                **({"LD_LIBRARY_PATH": LIBRARY.parent, **SMALL_CARRIER} if profile == "efa" else {}),
                **(mock or {}),
                **(odd or {}).get(number, {}),
            }
            entry = [*host.entry, "env", *(f"{name}={value}" for name, value in variables.items())]
            self.ranks += [job.start(number * each + local, steps, entry) for local in range(each)]
        cleanup.push(self.show_outputs)

    def show_outputs(self, failure, *_):
        """The rank that a test waits for is seldom the one at fault."""
        for number, rank in enumerate(self.ranks if failure else []):
            print(f"rank {number}, with status {rank.child.poll()}:\n{rank.output}", file=sys.stderr)

    def succeeds(self, words):
        for rank in self.ranks:
            rank.ends(0, words)
        return self

    def counts(self, rank, column):
        with (self.folder / f"counts{rank}").open() as file:
            return {row["name"]: int(row[column]) for row in csv.DictReader(file)}

    def busy(self, rank):
        """The adapters that have sent more than probes."""
        return [name for name, sent in self.counts(rank, "bytes_sent").items() if sent > 10000]

    def warnings(self):
        return [line for rank in self.ranks for line in rank.output.splitlines() if "warning" in line]


def test_a_lone_rank_stripes_over_all_rails_and_tries_the_management_ports_once():
    job = MockJob("connectx", "join links=8 sum-allocated=32768 join links=8 sum=64").succeeds("over verbs")
    assert job.busy(0) == job.busy(1) == RAILS
    assert all(job.counts(0, "plain_writes")[rail] > 0 for rail in RAILS)
    assert [re.findall(r"link from (\w+)", line) for line in job.warnings()] == [
        ["ibp115s0f0"],
        ["ibp116s0f0"],
    ]
    # One finds the inline limit, and two try the other host's management ports.
    assert job.counts(0, "queue_pairs")["ibp115s0f0"] <= 3
    assert max(job.counts(0, "opens").values()) <= 2


def test_plain_memory_in_place_is_registered_at_most_twice():
    job = MockJob("connectx", "join links=8 sum=32768", devices=",".join(RAILS)).succeeds("over verbs")
    # The mock registers in no time, so pinning always pays.
    assert [sum(job.counts(rank, "large_registrations").values()) for rank in (0, 1)] == [2, 2]
    assert job.busy(0) == job.busy(1) == RAILS[:2]


def test_ranks_that_share_a_host_take_two_adapters_each():
    job = MockJob("connectx", "join greet sum-allocated=16384", each=8, algorithm="hierarchical")
    job.succeeds("over shm,verbs")
    for rank in range(16):
        first = rank % 8 // 2 * 2
        used = [name for name, count in job.counts(rank, "queue_pairs").items() if count]
        # A host's first rank has also tried every adapter at start-up.
        assert rank % 8 == 0 or used == RAILS[first : first + 2], (rank, used)
        assert rank % 8 == 0 or sum(job.counts(rank, "queue_pairs").values()) <= 2 * 8 + 2
    assert {name for rank in range(8) for name in job.busy(rank)} == set(RAILS)


def test_ranks_on_different_rails_meet_although_no_switch_joins_the_rails():
    steps = "join greet sum=4096"
    MockJob("connectx", steps, each=4, mock={"MOCK_RAILS": "isolated"}).succeeds("sum=4096 over shm,verbs")


def test_a_port_that_is_down_shifts_no_other_rail():
    odd = {1: {"MOCK_DOWN": "mlx5_2"}}
    job = MockJob("connectx", "join links=7 sum-allocated=32768", odd=odd, log="debug").succeeds("over verbs")
    pairs = re.findall(r"from (\w+):1 to its (\w+):1\n", job.ranks[0].output)
    assert set(pairs) == {(rail, rail) for rail in RAILS if rail != "mlx5_2"}, pairs


def test_a_port_that_is_down_shifts_no_other_rail_of_ranks_that_share_a_host():
    odd = {1: {"MOCK_DOWN": "mlx5_2"}}
    job = MockJob("connectx", "join greet sum=64", each=4, odd=odd, log="debug").succeeds("over shm,verbs")
    for rank in (0, 2, 3):
        output = job.ranks[rank].output
        pairs = re.findall(rf"reaches rank {rank + 4} from (\w+):1 to its (\w+):1\n", output)
        assert {(rail, rail) for rail in RAILS[2 * rank : 2 * rank + 2]} <= set(pairs), pairs
        assert all(own == theirs or own == "mlx5_2" for own, theirs in pairs), pairs


def test_a_bond_gets_two_links_to_a_peer():
    MockJob("bond", "join links=2 sum=1024").succeeds("over verbs")


def test_only_the_host_whose_adapters_lead_nowhere_is_reached_by_tcp():
    odd = {2: {"MOCK_SILENT": "mana"}}
    job = MockJob("mana", "join greet sum=1024", hosts=4, odd=odd)
    for number, rank in enumerate(job.ranks):
        rank.ends(0, "sum=1024 over " + ("libfabric" if number == 2 else "verbs,libfabric"))
    # On a slow machine, the proof lasts long enough for rank 0 to say that it waits.
    (warning,) = (line for line in job.warnings() if "start-up: rank 0 waits for" not in line)
    assert "verbs does not work between rank 1 (node1) and rank 2 (node2)" in warning


def test_a_list_of_transports_is_never_left():
    job = MockJob("efa", "join sum=64", transport="shm,verbs", timeout="4s")
    for rank in job.ranks:
        rank.ends(1, "failed ")
        assert (
            "libfabric" not in rank.output.replace("libfabric drives", "") and "done sum" not in rank.output
        )


def endpoints(rank):
    return re.findall(r"endpoint on (\S+) pins (\d+) KiB(.*)", rank.output)


def test_efa_takes_over_from_the_management_ports_with_32_small_endpoints_and_real_rdma():
    job = MockJob("efa", "join links=32 sum-allocated=65536").succeeds("sum-allocated=65536 over libfabric")
    assert len({name for name, _, _ in endpoints(job.ranks[0])}) == 32
    assert all(int(size) < 8192 and not rest for _, size, rest in endpoints(job.ranks[0]))
    assert any("verbs does not work between" in line and "ibp115s0f0" in line for line in job.warnings())
    assert not any("emulates" in line for line in job.warnings())


def test_efa_that_emulates_writes_says_so_once():
    for mock in ({"MOCK_LIBFABRIC": "1.17"}, {"FI_EFA_USE_DEVICE_RDMA": "0"}):
        job = MockJob("efa", "join sum=1024", mock=mock, transport="libfabric", devices="efa_0,efa_1")
        job.succeeds("over libfabric")
        assert [rank.output.count("emulates RDMA writes") for rank in job.ranks] == [1, 1]


def test_cxi_works_whatever_the_traffic_class():
    mock = {"MOCK_PROVIDER": "cxi", "MOCK_LIBFABRIC": "2.5"}
    job = MockJob("efa", "join sum=1024", mock=mock, transport="libfabric", traffic_class="104")
    job.succeeds("endpoint on cxi_0").succeeds("ignoring traffic-class")


def test_broadcom_in_a_container_uses_its_own_address_and_times_its_unknown_rate():
    job = MockJob("broadcom", "join greet sum=4096", hosts=3, log="info").succeeds("sum=4096 over verbs")
    assert "GID 2 (10.8.0.1)" in job.ranks[0].output and "timing the network took" in job.ranks[0].output
    assert job.counts(0, "plain_writes") == {"bnxt_re0": 0} and not job.warnings()


def test_the_gid_setting_overrules_the_choice():
    # That GID is the host's, not the container's, so nothing that is sent from it arrives.
    job = MockJob("broadcom", "join", gid="10.1.0.0/16", log="info", transport="verbs", timeout="1s")
    for rank in job.ranks:
        rank.ends(1, "GID 1 (10.1.0.", "while timing the network")


def test_a_malformed_gid_is_refused_and_sends_nobody_to_tcp():
    for gid in ("10.1.0.0/33", "300", "banana"):
        for rank in MockJob("broadcom", "join", gid=gid).ranks:
            rank.fails("ARGUMENT", "XYLEM_GID", "a subnet such as")


def test_mana_works_although_it_reports_no_limit_and_ignores_inline():
    job = MockJob("mana", "join greet sum=4096 sum-allocated=4096", each=2, log="info")
    job.succeeds("sum-allocated=4096 over shm,verbs")
    assert not job.warnings()


def examine(profile, *options, has_gpu=True, **variables):
    """What xylem-info says on such a host."""
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    (folder / "dev").mkdir()
    for node in ("null", "urandom", *(["nvidiactl"] if has_gpu else [])):
        (folder / "dev" / node).touch()
    setup = (
        f"cd {folder}; for n in null urandom; do mount --bind /dev/$n dev/$n; done; mount --rbind dev /dev"
    )
    variables |= {"LD_PRELOAD": LIBRARY, "MOCK_PROFILE": profile, "MOCK_FOLDER": folder, "MOCK_HOST": 1}
    if profile == "efa":
        variables |= {"LD_LIBRARY_PATH": LIBRARY.parent, "XYLEM_TRANSPORT": "libfabric", **SMALL_CARRIER}
    entry = [*Network(1).hosts[0].entry, "unshare", "--mount", "sh", "-ec", f'{setup}; exec "$@"', "sh"]
    settings = [f"{name}={value}" for name, value in variables.items()]
    command = [*entry, "env", f"XYLEM_ROOT={NETWORKS['front']}.1:29400", *settings, os.environ["INFO"]]
    done = subprocess.run([*command, *options], capture_output=True, text=True, timeout=60, check=False)
    # The mock's adapters are not in /sys/class, which is a problem if XYLEM_DEVICES names them.
    assert done.returncode == ("XYLEM_DEVICES" in variables), done.stdout + done.stderr
    return done.stdout


def test_info_reports_gpudirect_by_dma_buf_on_verbs():
    text = examine("bond")
    assert re.search(r"opened mlx5_bond_0:1.*\n +GPUDirect for NCCL by dma-buf: yes\n.*peermem", text), text
    (verbs,) = (
        each for each in json.loads(examine("bond", "--json"))["transports"] if each["name"] == "verbs"
    )
    assert verbs["devices"][0]["gpudirect"]["dma_buf"] == {"works": True, "reason": None}


def test_info_asks_efa_for_gpu_memory_only_on_a_host_with_a_gpu():
    variables = {"MOCK_GPU": "direct", "MOCK_LIBFABRIC": "1.19", "XYLEM_DEVICES": "efa_0,efa_1"}
    text = examine("efa", **variables)
    assert text.count("by address (nvidia-peermem): yes") == text.count("install 1.20") == 2, text
    text = examine("efa", has_gpu=False, **variables)
    # The stand-in would tell of the endpoint that a device opens for its flushes.
    assert "opened efa:efa_1" in text and "no NVIDIA GPU" in text and "endpoint on" not in text, text


run_tests(globals())
