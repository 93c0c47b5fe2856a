"""Runs xylem-info on made-up hosts: namespaces with their own network, name, /dev and /sys/class."""

import json
import os
import re
import shutil
from pathlib import Path

from harness import LAUNCHER as INFO
from harness import SkipError, run, run_tests

BUILD = Path(INFO).parents[2]
NAMESPACES = ("unshare", "--map-root-user", "--mount", "--net", "--uts")
HOST = """
    set -e
    PATH=$PATH:/usr/sbin:/sbin
    mkdir -p class dev
    touch dev/null dev/urandom
    for node in null urandom; do mount --bind /dev/$node dev/$node; done
    mount --rbind dev /dev
    mount --bind class /sys/class
    echo "10.9.0.5 node5" > hosts
    mount --bind hosts /etc/hosts
    echo node5 > name && hostname -F name
    ip link set lo up
    ip link add eth0 up type veth peer name eth1
    ip link set eth1 up
    ip address add 10.9.0.5/24 dev eth0
    hide() { ldconfig -p | sed -n "s/^.$1.so.1 .* => //p" | xargs -n 1 mount --bind /dev/null; }
"""
NO_GID = ":".join(["0000"] * 8)
LINK_LOCAL = "fe80:0000:0000:0000:0202:c9ff:fe00:0001"
MAPPED = "0000:0000:0000:0000:0000:ffff:0a09:0005"

for name in [name for name in os.environ if name.startswith(("XYLEM_", "FI_", "SLURM_", "PMI", "OMPI_"))]:
    del os.environ[name]


class Report:
    def __init__(self, done):
        self.text = done.stdout
        self.problems = re.findall(r"^  problem: (.*)\n   remedy: (.+)$", self.text, re.MULTILINE)
        assert done.returncode == (1 if self.problems else 0) and self.text, self.text + done.stderr

    def shows(self, *patterns):
        for pattern in patterns:
            assert re.search(pattern, self.text), f"no {pattern} in\n{self.text}"
        return self

    def advises(self, problem, remedy):
        assert any(problem in what and remedy in cure for what, cure in self.problems), self.text
        return self

    def blames(self, words):
        return any(words in what for what, _ in self.problems)


def run_on_host(setup, *command, **variables):
    if run(*NAMESPACES, "true").returncode != 0:
        raise SkipError("namespaces are not allowed here")
    return run(*NAMESPACES, "sh", "-c", f'{HOST}\n{setup}\nexec "$0" "$@"', *command, env=variables)


def examine(setup="", program=INFO, **variables):
    return Report(run_on_host(setup, program, **variables))


def write(folder, files):
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")


def add_port(device, number=1, state="4: ACTIVE", layer="InfiniBand", gids=(LINK_LOCAL,)):
    files = {"state": state, "phys_state": "2: Polling", "link_layer": layer, "rate": "200 Gb/sec (4X HDR)"}
    files["lid"] = "0x1a" if layer == "InfiniBand" else "0x0"
    for index, gid in enumerate(gids):
        files[f"gids/{index}"] = gid
        if gid != NO_GID:
            files |= {f"gid_attrs/types/{index}": "RoCE v2", f"gid_attrs/ndevs/{index}": "eth7"}
    write(f"class/infiniband/{device}/ports/{number}", files)


def test_a_sound_ethernet_host_has_no_problem():
    examine().shows(
        "eth0 +10.9.0.5",
        "on this host: +shm",
        "to others: +libfabric on (net|tcp):eth0",
        r"\n  tcp +.*eth0",
        "8 ranks on 8 hosts: .*; .* from",
        "No problem found",
    )


def test_the_choice_follows_the_settings_and_the_route_to_the_root():
    report = examine(
        "ip address add 10.8.0.5/24 dev eth1",
        XYLEM_ROOT="10.8.0.1:29400",
        XYLEM_TRANSPORT="libfabric",
        XYLEM_PROVIDER="tcp",
        XYLEM_ALGORITHM="tree",
    )
    report.shows("using 10.8.0.5", "on this host: +libfabric on tcp:eth1", "8 hosts: tree\n", "No problem")


def test_xylem_plan_agrees_on_the_algorithm_at_each_threshold():
    text = examine().text
    network = re.search("--hosts H (.*)", text)[1].split()
    jobs = re.findall(r"(\d+) ranks on (\d) hosts?: +(.*)", text)
    assert len(jobs) == 3
    for ranks, hosts, choices in jobs:
        for choice in choices.split("; "):
            algorithm, _, size = choice.partition(" from ")
            job = ("--ranks", ranks, "--hosts", hosts, "--bytes", size or "8")
            plan = json.loads(run(str(BUILD / "tools/plan/xylem-plan"), *job, *network, "--json").stdout)
            assert [row["algorithm"] for row in plan["algorithms"] if row["runs"]] == [algorithm], job


def test_an_installed_copy_finds_its_modules():
    if os.path.isabs(os.environ["INSTALLED_LIBDIR"]):
        raise SkipError("libdir lies outside the prefix")
    library = Path("prefix", os.environ["INSTALLED_LIBDIR"])
    library.mkdir(parents=True)
    Path("prefix/bin").mkdir()
    for name in ("libxylem.so.1", "libxylem-libfabric.so"):
        shutil.copy(BUILD / name, library)
    report = examine(program=shutil.copy(INFO, "prefix/bin"))
    report.shows("verbs\n +cannot be used: xylem was built without it", "to others: +libfabric")


def test_it_runs_without_libibverbs_and_libfabric_and_asks_for_them():
    add_port("mlx5_0")
    report = examine("hide libibverbs; hide libfabric").shows("port 1: ACTIVE", "to others: +nothing")
    report.advises("libibverbs cannot be loaded", "rdma-core").advises("no transport reaches", "libfabric1")


def test_each_fault_of_a_port_gets_its_own_remedy():
    add_port("mlx5_0", gids=(LINK_LOCAL, "fe80" + NO_GID[4:]))
    add_port("mlx5_0", 2, state="1: DOWN")
    add_port("mlx5_1", state="2: INIT")
    add_port("mlx5_2", state="1: DOWN", layer="Ethernet")
    add_port("mlx5_3", layer="Ethernet")
    add_port("mlx5_4", layer="Ethernet", gids=(LINK_LOCAL, NO_GID, NO_GID, MAPPED))
    write("class/infiniband/mlx5_1/device", {"current_link_width": 8, "max_link_width": 16, "numa_node": 1})
    report = examine(XYLEM_TRANSPORT="shm")
    report.shows("ACTIVE, InfiniBand, 200 Gb/sec.*LID 26", "GID 3 +10.9.0.5 +RoCE v2 +eth7", "NUMA node 1")
    report.advises("mlx5_0:2 is not active", "cable").advises("mlx5_1:1 is not active", "subnet manager")
    report.advises("mlx5_2:1 is not active", "ip link set eth7 up")
    report.advises("mlx5_3:1 has no IP address", "dev eth7").advises("8 of its 16 PCIe lanes", "slot")
    assert "GID 1 " not in report.text and not report.blames("mlx5_0:1") and not report.blames("mlx5_4:1")


def test_only_the_listed_devices_count_and_they_must_exist():
    add_port("mlx5_0")
    add_port("mlx5_0", 2, state="1: DOWN")
    add_port("mlx5_1", state="1: DOWN")
    report = examine(XYLEM_TRANSPORT="shm", XYLEM_DEVICES="MLX5_0:1, mlx5_0:3, mxl5_1")
    report.advises("names mlx5_0:3", "XYLEM_DEVICES").advises("names mxl5_1", "XYLEM_DEVICES")
    assert not report.blames("not active") and not report.blames("MLX5_0")


def test_a_device_that_programs_cannot_use_is_explained():
    for number in range(3):
        add_port(f"odd_{number}")
    write("class/infiniband_verbs", {"uverbs1/ibdev": "odd_1", "uverbs2/ibdev": "odd_2"})
    write("dev/infiniband", {"uverbs2": ""})
    report = examine().shows("to others: +libfabric").advises("odd_0", "modprobe ib_uverbs")
    report.advises("/dev/infiniband/uverbs1 is missing", "container").advises("odd_2", "ibverbs-providers")
    assert report.blames("verbs cannot be used")


def test_small_limits_are_problems_where_they_matter():
    report = examine("ulimit -l 64; ulimit -n 1024", XYLEM_TRANSPORT="shm")
    report.shows("locked memory +64 KiB", "descriptors +1024", "No problem")
    add_port("mlx5_0")
    report = examine("ulimit -l 64; ulimit -n 1024", XYLEM_TRANSPORT="shm", XYLEM_SIZE="2000", XYLEM_RANK="0")
    report.advises("only 64 KiB", "ulimit -l").advises("only 1024 descriptors", "4064")


def test_names_and_addresses_that_lead_nowhere():
    def advice(setup, problem, remedy, **variables):
        assert len(examine(setup, XYLEM_TRANSPORT="shm", **variables).advises(problem, remedy).problems) == 1

    advice("echo 127.0.1.1 node5 > hosts", "node5 maps to 127.0.1.1", "10.9.0.5 in /etc/hosts")
    advice(": > hosts", "root by name", "/etc/hosts")
    advice("ip link delete eth0", "no IP address", "give it an address")
    advice("ip link set eth1 down", "eth0 has the address", "cable")
    advice("", "no route leads to the root", "XYLEM_ROOT", XYLEM_ROOT="10.1.0.1:29400")
    advice("", "the root is unknown", "XYLEM_ROOT", XYLEM_ROOT="node6:29400")


def test_a_listed_transport_or_provider_that_is_missing_is_a_problem():
    report = examine(XYLEM_TRANSPORT="verbs,libfabric", XYLEM_PROVIDER="none-such")
    report.advises("no RDMA device", "without verbs").advises("no provider none-such", "without libfabric")


def test_every_bad_or_misspelt_variable_is_reported_at_once():
    variables = {"XYLEM_TIMEOUT": "soon", "XYLEM_LOG": "\x1b[2J", "XYLEM_DEVICES": "a:b", "XYLEM_TIMOUT": "1"}
    report = Report(run(INFO, "--settings", env=variables))
    report.advises('"soon"', "XYLEM_TIMEOUT").advises('"?[2J"', "XYLEM_LOG").advises('"a:b"', "XYLEM_DEVICES")
    assert report.blames("the nearest is XYLEM_TIMEOUT") and len(report.problems) == 4


def test_settings_show_their_value_and_origin():
    report = Report(run(INFO, "--settings", env={"XYLEM_TIMEOUT": ' "30s" ', "XYLEM_LOG": ""}))
    report.shows("XYLEM_TIMEOUT +30s +variable", "XYLEM_LOG +warn +default")


def test_what_a_launcher_provides_is_shown_and_checked():
    torchrun = {"RANK": "3", "LOCAL_RANK": "0", "WORLD_SIZE": "8", "MASTER_ADDR": "10.9.0.1"}
    report = Report(run(INFO, "--settings", env={**torchrun, "MASTER_PORT": "29500"}))
    report.shows("XYLEM_RANK +3 +torchrun", "XYLEM_SIZE +8 +torchrun", "XYLEM_ROOT +10.9.0.1:29501 +torchrun")
    report = examine(XYLEM_TRANSPORT="shm", MASTER_PORT="29500", **torchrun)
    report.shows("started by torchrun", "on the route to the root", r"XYLEM_RANK=3 \(from torchrun\)")
    assert Report(run(INFO, "--settings", env=torchrun)).blames("does not say where rank 0 is")
    report = Report(run(INFO, "--settings", env={"SLURM_TOPOLOGY_ADDR": "s1.node5"}))
    report.shows("XYLEM_LOCATION +s1.node5 +Slurm")


def test_the_token_is_never_shown():
    for variables in ({"XYLEM_TOKEN": "sesame"}, {"XYLEM_TOKEN": "sesame" * 50}, {"XYLEM_TOKN": "sesame"}):
        for text in (
            examine(XYLEM_TRANSPORT="shm", **variables).text,
            run(INFO, "--settings", env=variables).stdout,
            run(INFO, "--settings", "--json", env=variables).stdout,
        ):
            assert "XYLEM_TOKEN" in text and "sesame" not in text


def test_json_has_what_the_report_has():
    add_port("mlx5_0", layer="Ethernet", gids=(LINK_LOCAL, MAPPED))
    add_port("mlx5_1", state="1: DOWN")
    text, done = examine("ulimit -l 64"), run_on_host("ulimit -l 64", INFO, "--json")
    found = json.loads(done.stdout)
    assert done.returncode == 1 and found["host"] == "node5"
    assert [(each["problem"], each["remedy"]) for each in found["problems"]] == text.problems
    assert found["network"]["address"] == found["network"]["interfaces"][0]["address"] == "10.9.0.5"
    first, second = (device["ports"][0] for device in found["rdma_devices"])
    assert first["gids"][1] == {"index": 1, "address": "10.9.0.5", "type": "RoCE v2", "interface": "eth7"}
    assert (second["state"], second["lid"], second["mtu"]) == ("DOWN", 26, None)
    assert [each["name"] for each in found["transports"] if each["error"]] == ["verbs"]
    text.shows(f"to others: +libfabric on {found['choice']['to_others']['devices'][0]}")
    for job in found["allreduce"]["jobs"]:
        names = ".*".join(each["algorithm"] for each in job["algorithms"])
        text.shows(f"{job['ranks']} ranks on {job['hosts']} hosts?: +{names}")
    assert len(found["allreduce"]["jobs"]) == 3 and found["limits"]["locked_memory_bytes"] == 64 << 10
    assert "tcp" in [provider["name"] for provider in found["libfabric"]["providers"]]


def gpudirect_of(setup):
    found = json.loads(run_on_host(setup, INFO, "--json").stdout)
    return {each["name"]: device["gpudirect"] for each in found["transports"] for device in each["devices"]}


def test_a_lack_of_gpudirect_is_explained_and_is_no_problem():
    for setup, line, reason in (
        ("", "no GPUDirect for NCCL, since .* no NVIDIA GPU", "/dev/nvidiactl is missing"),
        ("touch /dev/nvidiactl", r"by dma-buf or by address .*: no; TCP .* RDMA adapter", "TCP moves data"),
    ):
        assert examine(setup).shows(line, "No problem found").text.count("GPUDirect for NCCL") == 1
        found = gpudirect_of(setup)
        assert found["shm"] is None and list(found["libfabric"]) == ["dma_buf", "peermem"]
        assert all(way["works"] is False and reason in way["reason"] for way in found["libfabric"].values())


def test_json_keeps_its_members_on_a_host_that_has_nothing():
    full = json.loads(run_on_host("", INFO, "--json").stdout)
    bare = json.loads(run_on_host("hide libfabric; ip link delete eth0", INFO, "--json").stdout)
    assert bare.keys() == full.keys() and bare["libfabric"].keys() == full["libfabric"].keys()
    assert bare["choice"]["to_others"] is None and bare["libfabric"]["error"]


def test_a_users_text_stays_text_in_json():
    variables = {"XYLEM_TRACE": 'a", "b\\é\udcff\x1b'}
    found = json.loads(run(INFO, "--json", "--settings", env=variables).stdout.encode())
    (trace,) = (setting for setting in found["settings"] if setting["name"] == "trace")
    assert (trace["value"], trace["origin"]) == ('a", "b\\é\xff\x1b', "variable")


def test_markdown_has_a_row_for_each_setting_whatever_the_environment():
    rows = run(INFO, "--settings=markdown").stdout.splitlines()
    assert all(row.count("|") == 5 for row in rows)
    assert len(rows) - 2 == len(re.findall(r" default\n", run(INFO, "--settings").stdout)) > 10
    assert any(row.startswith("| `log` | `XYLEM_LOG` | `warn` |") for row in rows)
    assert run(INFO, "--settings", "Markdown", env={"XYLEM_LOG": "x"}).stdout.splitlines() == rows


def test_help_has_examples_and_a_bad_word_is_named():
    assert "Examples:" in run(INFO, "--help").stdout
    for word, named in (("--all", "--all"), ("-x", "-x"), ("mlx5_0", "mlx5_0"), ("--settings=xml", "xml")):
        done = run(INFO, word)
        assert done.returncode == 2 and f"'{named}'" in done.stderr
    for words in (
        "--job",
        "--job 0",
        "--job me",
        "--job 1 --settings",
        "--json --settings=markdown",
        "--json=1",
    ):
        done = run(INFO, *words.split())
        assert done.returncode == 2 and done.stderr and not done.stdout, words


run_tests(globals())
