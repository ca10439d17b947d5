"""A Ray of our own on this machine, which listens on loopback and reports to nobody.

A Ray that Tutelage starts reaches no address but loopback, which a test checks by tracing a run.
That rests on some of Ray's private names, so the extra `ray` admits only Ray 2.61. On this machine,
it still opens ports on loopback, and leaves its token in `~/.ray` and its logs in `ray` under the
temporary folder.

A Ray that you start, with `ray start` or your script's own `ray.init`, behaves otherwise:

- It listens on the machine's network.
- It reports usage, unless you pass `--disable-usage-stats` or set `RAY_USAGE_STATS_ENABLED=0`.
- It has a dashboard, unless you pass `--include-dashboard=false`.
- Even without those two, its head sends requests to the clouds' metadata addresses
  `169.254.169.254` and `metadata.google.internal`, unless `~/ray_bootstrap_config.yaml` exists. So
  does any machine with a TPU.
- To find its own address, it points a UDP socket at `8.8.8.8` without sending anything, unless the
  address is given. Joining a cluster does so too.
"""

import functools
import logging
import os
import signal
import subprocess
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

from tutelage.system.children import killer_of

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this binds Ray to loopback.
    "RAY_enable_worker_prestart": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_worker_niceness": "0",  # At Ray's 15, a busy machine starves them until they time out.
}


@contextmanager
def running(init: Callable[..., Any], **options: Any) -> Iterator[Any]:
    """It lives for as long as the block, which gets what `init`, Ray's own, gave for `options`."""
    from unittest import mock

    # Without a number of TPUs, Ray asks Google's metadata server about any that it finds.
    resources = {"TPU": 0, **(options.get("resources") or {})}
    options = {"logging_level": logging.ERROR, **options}
    options |= {"resources": resources, "include_dashboard": False}
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, PRIVATE))
        # Ray has read the variable already, on import.
        stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        stack.callback(shut_down)
        # Even with no dashboard and no statistics, this server asks the metadata addresses of three
        # clouds which of them it is on. No option leaves it out, and nothing here needs it.
        with mock.patch("ray._private.node.Node.start_api_server"), warnings.catch_warnings():
            # A script may have started JAX. Ray forks only to run other programs, which is safe.
            warnings.filterwarnings("ignore", r"os\.fork\(\) was called")
            with sigterm_kept(), _in_sessions_of_their_own():
                context = init("local", **options)
        if os.name == "posix":
            stack.enter_context(_agents_tied_to_this_process())
        yield context


def shut_down() -> None:
    import ray

    with sigterm_kept():
        ray.shutdown()


@contextmanager
def sigterm_kept() -> Iterator[None]:
    """Ray takes SIGTERM over when it starts or joins, and resets it when it shuts down. Either
    would keep a command from saving its work."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _in_sessions_of_their_own() -> AbstractContextManager[object]:
    """A closed terminal signals its whole process group, and Ray's processes would die of that
    before the trials in them were saved."""
    from unittest import mock

    apart = functools.partial(subprocess.Popen, start_new_session=True)
    return (
        mock.patch("ray._private.services.ConsolePopen", apart)
        if os.name == "posix"
        else nullcontext()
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
