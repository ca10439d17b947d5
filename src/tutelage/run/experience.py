"""Recording all that a learner plays, as datasets inside its run folder."""

import itertools
import re
from pathlib import Path

from tutelage.core import tree
from tutelage.core.episode import Episode
from tutelage.data.formats import parquet_writer
from tutelage.envs.play import Scribe, Turn
from tutelage.envs.stepper import Stepper

FOLDER = "experience"
PART = re.compile(r"until-[0-9]{9,}")

HELD_BYTES = 32 * 2**20


class Experience:
    """Each part is a whole dataset, so the folder can be read at any time."""

    def __init__(self, run: Path, stepper: Stepper) -> None:
        self._folder, self._stepper, self._scribe = run / FOLDER, stepper, Scribe(stepper.count)
        self._episodes: list[Episode] = []
        self._held = self._steps = 0

    def add(self, turn: Turn, steps: int) -> None:
        self._steps = steps
        for episode in self._scribe.add(turn):
            self._episodes.append(episode)
            self._held += 1000 + sum(leaf.nbytes for leaf in tree.leaves(episode.observations))
        if self._held > HELD_BYTES:
            self.write(final=False)

    def write(self, final: bool) -> None:
        """Write the finished episodes and, at the end, the unfinished ones as truncated."""
        self._episodes += self._scribe.cut_short() if final else []
        if not self._episodes:
            return
        # A run that was killed and resumed may come to the same step twice.
        names = (f"until-{number:09d}" for number in itertools.count(self._steps))
        parquet_writer.write(
            self._episodes,
            next(self._folder / name for name in names if not (self._folder / name).exists()),
            observation_space=self._stepper.observations.space,
            action_space=self._stepper.actions.space,
            env_id=self._stepper.id,
        )
        self._episodes, self._held = [], 0
