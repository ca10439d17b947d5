"""Recording all that a learner collects, as datasets inside its run folder.

Each part is a whole dataset, so the folder can be read at any time. It is named by the run's steps.
The episodes that are unfinished at a checkpoint go into a hidden part, which is shown only if the
run stops there or goes on from there: otherwise they are stored whole later.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.data.dataset import Dataset
from tutelage.data.formats.own import parquet_writer
from tutelage.envs.episodes import EpisodeBuilder, Turn
from tutelage.envs.stepper import Stepper
from tutelage.store.layout import EXPERIENCE, PART
from tutelage.system import files

HIDDEN = ".unfinished-"

HELD_BYTES = 32 * 2**20


class Experience:
    """The run has made `earlier` steps when the stage begins."""

    write_with: Callable[[Callable[[Path], object]], None]
    """What does some writing in the run's folder. It is set before the first step."""

    def __init__(self, stepper: Stepper, envs: int, earlier: int) -> None:
        self._stepper, self._envs = stepper, envs
        self._builders: dict[int, EpisodeBuilder] = defaultdict(lambda: EpisodeBuilder(envs))
        self._episodes: list[Episode] = []
        self._held, self._earlier, self._steps = 0, earlier, earlier

    def add(self, turns: Sequence[Turn], steps: int) -> None:
        self._steps = self._earlier + steps
        for worker, turn in enumerate(turns):
            for episode in self._builders[worker].add(turn):
                self._episodes.append(episode)
                self._held += 1000 + sum(leaf.nbytes for leaf in tree.leaves(episode.observations))
        if self._held > HELD_BYTES:
            self.write_with(self._write_finished)

    def cut(self, broken: Bool[np.ndarray, " all_envs"]) -> None:
        for worker in np.flatnonzero(broken[:: self._envs]).tolist():
            self._episodes += self._builders[worker].cut_short()

    def write(self, run: Path) -> None:
        """Write all that was collected. That comes before the checkpoint which counts on it."""
        self._write_finished(run)
        unfinished = [each for builder in self._builders.values() for each in builder.unfinished()]
        hidden = run / EXPERIENCE / f"{HIDDEN}until-{self._steps:09d}"
        if unfinished and not hidden.exists():  # Or it holds the same already.
            self._write(unfinished, hidden)

    def _write_finished(self, run: Path) -> None:
        if self._episodes:
            self._write(self._episodes, _new_part(run, self._steps))
            self._episodes, self._held = [], 0

    def _write(self, episodes: Sequence[Episode], part: Path) -> None:
        stepper = self._stepper
        dataset = Dataset(
            episodes,
            observation_space=stepper.observations.space,
            action_space=stepper.actions.space,
            action_units="env",
            env_id=stepper.id,
        )
        part.parent.mkdir(exist_ok=True)
        with files.staged(part) as partial:
            parquet_writer.write_shards(dataset, partial)


def forget_unfinished_before(run: Path, steps: int) -> None:
    """Once there is a checkpoint at `steps`."""
    for part, hidden, until in _parts(run):
        if hidden and until < steps:
            files.discard(part)


def end_at(run: Path, steps: int) -> None:
    """Make the experience that of the checkpoint at `steps`, where the run stops or goes on from.
    What was collected later is forgotten, or the same steps could be stored again."""
    for part, hidden, until in _parts(run):
        if hidden and until == steps:
            part.replace(_new_part(run, steps))
        elif hidden or until > steps:
            files.discard(part)


def _parts(run: Path) -> Iterator[tuple[Path, bool, int]]:
    for part in sorted((run / EXPERIENCE).glob("*")):
        if named := PART.fullmatch(part.name):
            yield part, bool(named[1]), int(named[2])


def _new_part(run: Path, steps: int) -> Path:
    """Its name sorts behind those of the parts that are there."""
    name = f"until-{steps:09d}"
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(part for each in names if not (part := run / EXPERIENCE / each).exists())
