"""Recording all that a learner plays, as datasets inside its run folder."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool

from tutelage.core import files, tree
from tutelage.core.episode import Episode
from tutelage.data.formats.own import parquet_writer
from tutelage.envs.play import Scribe, Turn
from tutelage.envs.stepper import Stepper

FOLDER = "experience"
PART = re.compile(r"until-([0-9]{9,})(-[0-9]+)?")

HELD_BYTES = 32 * 2**20


class Experience:
    """Each part is a whole dataset, so the folder can be read at any time. It is named by the
    run's steps, which are `earlier` when the stage begins."""

    def __init__(self, run: Path, stepper: Stepper, envs: int, earlier: int) -> None:
        self._folder, self._stepper, self._envs = run / FOLDER, stepper, envs
        self._scribes: dict[int, Scribe] = defaultdict(lambda: Scribe(envs))
        self._episodes: list[Episode] = []
        self._held, self._earlier, self._steps = 0, earlier, earlier

    def add(self, turns: Sequence[Turn], steps: int) -> None:
        self._steps = self._earlier + steps
        for worker, turn in enumerate(turns):
            for episode in self._scribes[worker].add(turn):
                self._episodes.append(episode)
                self._held += 1000 + sum(leaf.nbytes for leaf in tree.leaves(episode.observations))
        if self._held > HELD_BYTES:
            self.write(final=False)

    def cut(self, broken: Bool[np.ndarray, " all_envs"]) -> None:
        for worker in np.flatnonzero(broken[:: self._envs]).tolist():
            self._episodes += self._scribes[worker].cut_short()

    def rewind(self, steps: int) -> None:
        """Forget what was played after the checkpoint from which the run goes on, or the same
        steps could be stored again."""
        for part in self._folder.glob("*"):
            if (named := PART.fullmatch(part.name)) and int(named[1]) > self._earlier + steps:
                files.remove(part)

    def write(self, final: bool) -> None:
        """Write the finished episodes and, at the end, the unfinished ones as truncated."""
        for scribe in self._scribes.values() if final else ():
            self._episodes += scribe.cut_short()
        if not self._episodes:
            return
        name = f"until-{self._steps:09d}"
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        parquet_writer.write(
            self._episodes,
            next(self._folder / name for name in names if not (self._folder / name).exists()),
            observation_space=self._stepper.observations.space,
            action_space=self._stepper.actions.space,
            env_id=self._stepper.id,
        )
        self._episodes, self._held = [], 0
