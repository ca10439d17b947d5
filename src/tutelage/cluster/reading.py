"""A Source that the workers read between them.

A Source is shared among workers only if it looks at `context.worker_index` or
`context.worker_count` before it yields its first episode. Each worker then gets its index and a
seed of its own. Any other Source, and every file, is read by the learner.
"""

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tutelage.cluster.worker import Worker, answers, packed, stop_workers
from tutelage.core import registry
from tutelage.core.episode import Episode
from tutelage.data.dataset import Dataset, join
from tutelage.data.sources import Context, open_source
from tutelage.envs.backends import SEED_STRIDE
from tutelage.system.ray_on_demand import closed_before_ray

PIECE_STEPS = 2000


class _Asked(BaseException):
    """Not an Exception, so that a Source's own handlers let it pass."""


class _Unshared(Context):
    """Stops a Source as soon as it asks which worker it is."""

    def __getattribute__(self, name: str) -> Any:
        if name in ("worker_index", "worker_count") and not vars(self).get("settled"):
            raise _Asked
        return super().__getattribute__(name)


class Shared:
    """A Source that asks which worker it is, before its first episode, is read by the workers.
    Any other is read here, since each of them would bring the same."""

    def __init__(self, source: Any, start_workers: Callable[[Any, Context], list[Worker]]) -> None:
        self.stands_for, self._start_workers = source, start_workers

    def __call__(self, context: Context) -> Iterable[Episode]:
        source, watched = registry.resolve("source", self.stands_for), _Unshared(**vars(context))
        called: Any = source() if inspect.isclass(source) else source
        try:
            episodes: Iterable[Episode] = closed_before_ray(called(watched))
            if isinstance(episodes, Iterator):
                episodes = itertools.chain(list(itertools.islice(episodes, 1)), episodes)
        except _Asked:
            return _gathered(self._start_workers(source, context))
        vars(watched)["settled"] = True
        return episodes


class Reading:
    """The job of one worker: a whole Dataset if its Source gives one, else a piece at a time."""

    def __init__(self, source: Any, context: Context, index: int, losses: int) -> None:
        seed = context.seed + SEED_STRIDE * index
        self._opened = open_source(
            source, dataclasses.replace(context, worker_index=index, seed=seed)
        )

    def work(self, taken: int) -> Iterator[Dataset | list[Episode] | None]:
        """A replacement passes over what was `taken` before."""
        if isinstance(stream := self._opened, Dataset):
            yield stream
            return
        piece, steps = [], 0
        while steps < PIECE_STEPS and (episode := stream.following()) is not None:
            if stream.taken > taken:
                piece.append(episode)
                steps += len(episode)
            yield None
        yield piece

    def close(self) -> None:
        pass


def _gathered(workers: list[Worker]) -> Iterable[Episode]:
    for worker in workers:
        worker.ask(packed(0))
    shares = [share for share in answers(workers) if share]
    if shares and all(isinstance(share, Dataset) for share in shares):
        stop_workers(workers)
        return join(shares)
    return _in_turn(workers)


def _in_turn(workers: list[Worker]) -> Iterator[Episode]:
    """Each reads its next piece while the last is used."""
    taken = dict.fromkeys(workers, 0)
    while taken:
        for worker in list(taken):
            (piece,) = answers([worker])
            if isinstance(piece, list) and piece:
                taken[worker] += len(piece)
                worker.ask(packed(taken[worker]))
            else:
                del taken[worker]
            yield from piece
    stop_workers(workers)
