"""The plugin on a host whose verbs cannot be loaded. HARNESS is nccl-harness, and the argument the plugin."""

import os
import shutil
from pathlib import Path

from harness import LAUNCHER as PLUGIN
from harness import SkipError, run, run_tests

WITH_DEVICES = 'mount --no-mtab -t tmpfs none /sys/class && mkdir -p "/sys/class/infiniband/$0" && exec "$@"'
OWN_MOUNTS = "unshare", "--map-root-user", "--mount"
WARNING = "warning: cannot use verbs: this host has an RDMA device, but "


def log_without_verbs(device):
    """The plugin looks for modules beside itself, so its copy finds only libfabric's."""
    allowed = run(*OWN_MOUNTS, "sh", "-c", WITH_DEVICES, device, "true")
    if allowed.returncode != 0:
        assert not os.environ.get("CI"), allowed
        raise SkipError("namespaces are not allowed here")
    copy = os.path.abspath(shutil.copy(PLUGIN, "."))
    shutil.copy(Path(PLUGIN).with_name("libxylem-libfabric.so"), ".")
    case = os.environ["HARNESS"], "--tap", copy, "v11/every_device*"
    settings = {"XYLEM_TRANSPORT": "auto", "XYLEM_PROVIDER": "tcp", "NCCL_SOCKET_IFNAME": "lo"}
    result = run(*OWN_MOUNTS, "sh", "-c", WITH_DEVICES, device, *case, env=settings)
    assert result.returncode == 0, result
    return result.stderr


def test_a_host_with_an_adapter_never_falls_back_to_tcp_in_silence():
    assert WARNING in log_without_verbs("mlx5_0")


def test_a_host_without_one_gets_no_warning():
    assert "cannot use verbs" not in log_without_verbs("")


if __name__ == "__main__":
    run_tests(globals())
