"""Keeping what is collected as a dataset, of which a kill loses only the last few seconds.

A recording also keeps an unfinished episode, as a truncated one, once it has gone on for three
seconds. After a kill, such an episode is in a file named `tail-N.parquet`, or in several if it is
very long. So is the last episode of a keyboard recording. `convert` makes an ordinary dataset of
such a folder.
"""

import threading
import time
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.data.formats.own.growing import GrowingDataset
from tutelage.envs.episodes import Score, Turn, episode_of, success_of
from tutelage.system import stopping

SAVE_SECONDS = 1.0

WORTH_SECONDS = 3.0
"""An unfinished episode is kept too, as a truncated one, once it has gone on for this long."""

PIECE_STEPS, HELD_BYTES = 10_000, 16 * 2**20
"""It is saved in pieces of at most about this size, so that no step is written for ever again."""


@dataclass
class _Attempt:
    """An episode that goes on."""

    env: int
    turns: list[Turn] = field(default_factory=list)
    began: float = field(default_factory=time.monotonic)
    seconds: float = 0.0
    pieces: list[Episode] = field(default_factory=list)

    def in_pieces(self) -> list[Episode]:
        """A piece that has not grown is the same object as before."""
        turns = self.turns[:]
        size = sum(leaf.nbytes for leaf in tree.leaves(turns[0].view.row(self.env).obs))
        most = max(1, min(PIECE_STEPS, HELD_BYTES // max(1, size)))
        if sum(map(len, self.pieces)) < len(turns):
            self.pieces = [piece for piece in self.pieces if len(piece) == most]
            starts = range(most * len(self.pieces), len(turns), most)
            self.pieces += [episode_of(turns[start : start + most], self.env) for start in starts]
        return self.pieces


class Recorder:
    """A thread saves, since the environment may wait for a person for any time. Where episodes are
    `revocable`, the latest may be discarded until the next is finished."""

    def __init__(self, dataset: GrowingDataset, revocable: bool) -> None:
        self._dataset, self._revocable = dataset, revocable
        self.scores: list[Score] = []
        """Of each finished episode."""
        self.unfinished_steps = 0
        """Of those that were kept, truncated, when the recording was stopped."""
        self.is_saved = False
        """Whether it has ended with everything on disk."""
        self.latest: Episode | None = None
        self._attempts: dict[int, _Attempt] = {}
        self._waiting: list[Episode] = []
        self._waiting_bytes = 0
        self._changing, self._saving = threading.Lock(), threading.Lock()
        self._ended, self._failure = threading.Event(), list[Exception]()
        self._thread = threading.Thread(target=self._keep_saving, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        with stopping.held():
            self._thread.join()
            self._accept(self.latest)
            self.latest = None
            for attempt in self._worth_keeping():
                self._accept(episode_of(attempt.turns, attempt.env))
                self.unfinished_steps += len(attempt.turns)
            self._attempts = {}
            self._save()
            self.is_saved = True

    def add(self, turn: Turn) -> None:
        outcome = turn.outcome
        with stopping.held(), self._changing:
            for env in np.flatnonzero(outcome.real).tolist():
                attempt = self._attempts.get(env) or self._attempts.setdefault(env, _Attempt(env))
                if outcome.terminated[env] or outcome.truncated[env]:
                    self._finish([*self._attempts.pop(env).turns, turn], env)
                else:
                    attempt.turns.append(turn)
                    attempt.seconds = time.monotonic() - attempt.began
        if self._waiting_bytes > HELD_BYTES:  # Steps come faster than the disk.
            with stopping.held():
                self._save()
        if self._failure:
            raise self._failure.pop()

    def discard_unfinished(self) -> None:
        with self._changing:
            self._attempts = {}

    def discard_latest(self) -> None:
        with stopping.held(), self._changing:
            self.latest = None
            self.scores.pop()

    def _finish(self, turns: list[Turn], env: int) -> None:
        episode = episode_of(turns, env)
        assert episode.rewards is not None
        total, best = float(episode.rewards.sum()), float(episode.rewards.max())
        self.scores.append(Score(total, len(episode), best, success_of(turns, env)))
        self._accept(self.latest if self._revocable else episode)
        self.latest = episode if self._revocable else None

    def _accept(self, episode: Episode | None) -> None:
        if episode is not None:
            self._waiting.append(episode)
            self._waiting_bytes += sum(leaf.nbytes for leaf in tree.leaves(episode.observations))

    def _worth_keeping(self) -> list[_Attempt]:
        return [each for each in self._attempts.values() if each.seconds >= WORTH_SECONDS]

    def _keep_saving(self) -> None:
        try:
            while not self._ended.wait(SAVE_SECONDS):
                self._save()
        except Exception as error:
            self._failure.append(error)

    def _save(self) -> None:
        with self._saving:
            with self._changing:
                waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
                tails, attempts = [self.latest] if self.latest else [], self._worth_keeping()
            for episode in waiting:
                self._dataset.add(episode)
            self._dataset.save(tails + [piece for each in attempts for piece in each.in_pieces()])
