"""Giving a private Ray to a user's code that would start one with Ray's own defaults. Ray starts
itself on first use by calling `ray.init`, so that function is replaced for a while. Code that does
not import Ray loses no time, since Ray is not imported here either.

A Source or an environment may use Ray, or Ray Data, without starting it. The first of these that
applies decides which Ray it gets:

- If the run has workers or `cluster.address`, or your script has called `ray.init`, it gets that
  Ray.
- If it calls `ray.init` with a cluster's address, `RAY_ADDRESS` is set, or `ray start` has run on
  this machine, it gets that cluster, which Tutelage leaves connected.
- Otherwise Tutelage starts a private Ray at the first use. That is shut down when the Source has
  been read, or when the run, recording or evaluation ends.

If such code calls `ray.init` without an address, the private Ray takes its options, such as
`num_cpus`, but has no dashboard. To keep Ray's objects from one call of Tutelage to the next, call
`ray.init` in your script first.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from types import GeneratorType, ModuleType
from typing import Any, TypeVar
from weakref import WeakSet

from tutelage.system import private_ray

T = TypeVar("T")


class _Watch:
    """One for the process, as Ray is. It is also the finder that notices Ray's import."""

    def __init__(self) -> None:
        self.generators: WeakSet[Generator[Any, Any, Any]] = WeakSet()
        self._blocks, self._lock = 0, threading.RLock()
        self._undo, self._ray = ExitStack(), ExitStack()

    def enter(self) -> None:
        with self._lock:
            self._blocks += 1
            if self._blocks > 1:
                return
            if (ray := sys.modules.get("ray")) is not None:
                self._replace_init(ray)
            else:
                sys.meta_path.insert(0, self)
                self._undo.callback(sys.meta_path.remove, self)

    def leave(self) -> None:
        with self._lock, ExitStack() as stack:
            if self._blocks == 1:
                stack.callback(self._undo.close)
                stack.callback(self._ray.close)
            try:
                while self._blocks == 1 and self.generators:
                    with suppress(Exception):  # A failure to tidy up must not cost the result.
                        self.generators.pop().close()
            finally:
                self._blocks -= 1

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "ray":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_replace(module: ModuleType) -> None:
                execute(module)
                self._replace_init(module)

            spec.loader.exec_module = execute_and_replace  # type: ignore[method-assign]
        return spec

    def _replace_init(self, ray: Any) -> None:
        if not self._blocks or (own := getattr(ray, "init", None)) is None:
            return  # A user's module may be called ray too.

        @functools.wraps(own)
        def init(address: str | None = None, **options: Any) -> Any:
            if not self._blocks or ray.is_initialized():
                return own(address, **options)
            self._ray.close()  # The user's code may have shut an earlier one down.
            if _would_start(address, options):
                return self._ray.enter_context(private_ray.running(own, **options))
            with private_ray.sigterm_kept():
                return own(address, **options)

        init.rays_own = own  # type: ignore[attr-defined]
        ray.init = init
        self._undo.callback(setattr, ray, "init", own)


_watch = _Watch()


@contextmanager
def ray_on_demand() -> Iterator[None]:
    """A Ray that is started in this block is a private one. Blocks may nest and overlap, and it
    is shut down when the last one ends. Joining a cluster is left to the code that asks for it."""
    _watch.enter()
    try:
        yield
    finally:
        _watch.leave()


def closed_before_ray(value: T) -> T:
    """A generator that is left half read is closed while Ray still runs. Its `finally` clause may
    use Ray, which would otherwise start anew."""
    if isinstance(value, GeneratorType):
        _watch.generators.add(value)
    return value


def rays_own_init() -> Callable[..., Any]:
    import ray

    return getattr(ray.init, "rays_own", ray.init)


def _would_start(address: str | None, options: dict[str, Any]) -> bool:
    """Without an address, Ray joins RAY_ADDRESS, or the cluster of this machine's `ray start`."""
    from ray._private.utils import read_ray_address

    found = address or os.environ.get("RAY_ADDRESS") or read_ray_address(options.get("_temp_dir"))
    return not found or found == "local"
