"""Starting a Ray that stays on this machine, or joining a cluster.

Environment:
    RAY_ADDRESS: The cluster that `--ray auto` joins.
    RAY_USAGE_STATS_ENABLED: Set to 0 while a job starts or joins Ray, with `RAY_DATA_USAGE_DISABLED=1`, so
        that it reports no usage. A cluster keeps its own settings.
    RAY_AUTH_TOKEN: Set to a new secret while a local Ray runs, which keeps the machine's other users out.
"""

import logging
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import tokenloom

_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_USAGE_DISABLED": "1"}
# Ray lowers its workers' priority, and any other program would starve the job.
_USUAL_PRIORITY = {"RAY_worker_niceness": "0"}
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")


def require_ray() -> None:
    if not find_spec("ray"):
        raise tokenloom.PluginError("Ray is not installed: install tokenloom-batch[ray]")


@contextmanager
def local_ray(**init: Any) -> Iterator[str]:
    """Runs a Ray that listens only on loopback and contacts nothing else. It gives its address.

    The keywords are those of `ray.init`. At its end, the environment variables are as they were.

    Usage reports, metrics, the dashboard and the autoscaler are off, and the node declares no TPU. Its access
    token is new at each start, and workers keep the caller's priority. Ray has no switch for the dashboard's
    and the autoscaler's processes, so this replaces the private methods that start them. That is why the
    extra takes only Ray 2.61 to 2.63. After `kill -9`, Ray's last processes take about a minute to end.
    """
    require_ray()
    if is_connected():
        raise tokenloom.OptionError("this process is already connected to Ray")
    init |= {
        "include_dashboard": False,
        # With a TPU in the machine, Ray would ask Google's metadata server about it.
        "resources": {**init.get("resources", {}), "TPU": 0},
        "_system_config": {**init.get("_system_config", {}), "enable_metrics_collection": False},
    }
    with patch.dict(os.environ, _NO_REPORTS | _USUAL_PRIORITY), _on_loopback(), _own_token():
        import ray

        # Even with the dashboard and reports off, the API server asks the clouds' metadata addresses
        # which one it runs on. Ray has no switch for it, nor here for the autoscaler's metrics port.
        node = "ray._private.node.Node"
        try:
            with patch(f"{node}.start_api_server"), patch(f"{node}.start_monitor"):
                ray.init("local", **init)
            yield ray.get_runtime_context().gcs_address
        finally:
            ray.shutdown(wait_for_processes=True)


@contextmanager
def connected(address: bool | str, *, cpus: int | None) -> Iterator[None]:
    """For `True`, the Ray that this process has already joined, or else a local one."""
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    # For this name Ray would start a local one itself, with its own defaults.
    address = True if address == "local" else address
    with ExitStack() as stack:
        if is_connected():
            if address is not True:
                raise tokenloom.OptionError("this process is already connected to Ray: use ray=True")
        elif address is True:
            stack.enter_context(local_ray(num_cpus=cpus, **quiet))
        else:
            stack.enter_context(patch.dict(os.environ, _NO_REPORTS))
            if str(address).rpartition(":")[0].lower() in _LOOPBACK_HOSTS:
                stack.enter_context(_on_loopback())
            import ray

            stack.callback(ray.shutdown)
            try:
                ray.init(str(address), **quiet)
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise tokenloom.OptionError(f"cannot join Ray at {address}: {error}") from None
        yield


def is_connected() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


@contextmanager
def _own_token() -> Iterator[None]:
    """Keeps the machine's other users out, and neither reads nor leaves a token in the home folder."""
    loader = import_module("ray._raylet").AuthenticationTokenLoader.instance()
    try:
        with patch.dict(os.environ, {"RAY_AUTH_TOKEN": secrets.token_hex(32)}):
            loader.reset_cache()
            yield
    finally:
        loader.reset_cache()


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Else Ray finds the machine's address by a socket to a public DNS server, and listens on all interfaces.

    The variable is for the processes that Ray starts. This one read it on importing Ray.
    """
    with (
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch.dict(os.environ, {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}),
    ):
        yield
