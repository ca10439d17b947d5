"""The Ray of a run or a sweep: a private one on this machine, or a cluster that is joined."""

import importlib.util
import logging
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tutelage.core.errors import InputError, describe, missing_extra
from tutelage.system import private_ray
from tutelage.system.ray_on_demand import rays_own_init

KNOCK_SECONDS = 5.0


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
        if address:
            stack.callback(private_ray.shut_down)
            _join(address)
        else:
            stack.enter_context(private_ray.running(rays_own_init(), num_cpus=cpus))
        yield


def _join(address: str) -> None:
    host, _, port = address.rpartition(":")
    if address != "auto" and (not host or "/" in host or not port.isdecimal()):
        raise InputError(
            f"cluster.address is '{address}'. Give the head's HOST:PORT, as `ray start` prints "
            "it, or `auto`, and run on a machine of the cluster."
        )
    try:
        if address != "auto":  # Ray itself would go on trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), KNOCK_SECONDS).close()
        with private_ray.sigterm_kept():
            rays_own_init()(address, logging_level=logging.ERROR)
    except (OSError, OverflowError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address} ({describe(error)}). Check `ray status` on "
            "this machine, which must be one of its nodes, or set cluster.address=null."
        ) from None
