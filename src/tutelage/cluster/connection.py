"""Starting a private Ray on this machine, or joining a cluster. Nothing else here calls `init`."""

import importlib.util
import logging
import os
import socket
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

from tutelage.core.errors import InputError, describe, missing_extra

KNOCK_SECONDS = 5.0

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this binds Ray to loopback.
    "RAY_enable_worker_prestart": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_worker_niceness": "0",  # At Ray's 15, a busy machine starves them until they time out.
}


def require_ray(needer: str) -> None:
    if importlib.util.find_spec("ray") is None:
        raise missing_extra(needer, "Ray", "ray")


@contextmanager
def connected(address: str | None, cpus: int = 0) -> Iterator[None]:
    """Without an address, a Ray with so many `cpus` lives for as long as the block. A process that
    is connected already stays as it is."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, {} if address else PRIVATE))
        import ray

        stack.callback(ray.shutdown)
        if address:
            _join(address)
        else:
            # Ray reads the variable on import, which the user's script may have done.
            stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            _start(cpus)
            if os.name == "posix":
                stack.enter_context(_agents_tied_to_this_process())
        yield


def _start(cpus: int) -> None:
    import ray

    # Even with no dashboard and no statistics, this server asks the metadata addresses of three
    # clouds which of them it is on. No option leaves it out, and nothing here needs it.
    with mock.patch("ray._private.node.Node.start_api_server"), warnings.catch_warnings():
        # A script may have started JAX. Ray forks only to run other programs, which is safe.
        warnings.filterwarnings("ignore", r"os\.fork\(\) was called")
        ray.init(
            "local",
            num_cpus=cpus,
            resources={"TPU": 0},  # Or Ray asks Google's metadata server about any that it finds.
            include_dashboard=False,
            logging_level=logging.ERROR,
        )


@contextmanager
def _agents_tied_to_this_process() -> Iterator[None]:
    """If this process is killed, Ray's others go with it, but for two agents, which spend a minute
    on trying to report that."""
    import psutil  # Ray brings it.

    raylets = [child for child in psutil.Process().children() if child.name() == "raylet"]
    with killer_of([agent.pid for raylet in raylets for agent in raylet.children()]) as shell:
        try:
            yield
        finally:
            shell.kill()


def killer_of(ids: list[int]) -> "subprocess.Popen[bytes]":
    """A shell that kills these processes when this one is gone, which closes its pipe. A negative
    id is that of a group."""
    watching = ["sh", "-c", 'read _; kill -s KILL -- "$@"', "sh", *map(str, ids)]
    pipe, unseen = subprocess.PIPE, subprocess.DEVNULL
    return subprocess.Popen(watching, stdin=pipe, stderr=unseen, start_new_session=True)


def _join(address: str) -> None:
    import ray

    host, _, port = address.rpartition(":")
    if address != "auto" and (not host or "/" in host or not port.isdecimal()):
        raise InputError(
            f"cluster.address is '{address}'. Give the head's HOST:PORT, as `ray start` prints "
            "it, or `auto`, and run on a machine of the cluster."
        )
    try:
        if address != "auto":  # Ray itself would go on trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), KNOCK_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR)
    except (OSError, OverflowError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address} ({describe(error)}). Check `ray status` on "
            "this machine, which must be one of its nodes, or set cluster.address=null."
        ) from None
