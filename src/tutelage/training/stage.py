"""A stage of a run, as it is handed to the loop that trains it."""

from typing import Any, NamedTuple, Protocol

from tutelage.buffers.datasets import Datasets
from tutelage.config.settings import Settings
from tutelage.envs.unity.parameters import Curriculum
from tutelage.nets.trained import Trained
from tutelage.store.experience import Experience
from tutelage.training.evaluations import Evaluations
from tutelage.training.health import Watch
from tutelage.training.tuning import Tuning


class Driver(Protocol):
    """Trains a learner. Its result must not depend on how its steps are sliced."""

    @property
    def steps(self) -> int: ...
    @property
    def updates(self) -> int: ...
    @property
    def env_steps(self) -> int: ...

    @property
    def state(self) -> dict[str, Any]:
        """All that changes, as one tree of arrays."""

    @state.setter
    def state(self, state: dict[str, Any]) -> None: ...

    def advance(self, until: int) -> None:
        """Work until `steps` is at least `until`. After a failure the state is still sound."""

    def take_metrics(self) -> dict[str, float]: ...

    def trained(self) -> Trained: ...


class Place(NamedTuple):
    """Where a stage stands in its run, and what the stages before it have made."""

    number: int = 1
    of: int = 1
    updates: int = 0
    env_steps: int = 0

    @property
    def is_last(self) -> bool:
        return self.number == self.of

    @property
    def name(self) -> str | None:
        """Of an earlier stage, for what it leaves in the run folder."""
        return None if self.is_last else f"stage-{self.number}"

    def after(self, updates: int, env_steps: int) -> "Place":
        return Place(self.number + 1, self.of, self.updates + updates, self.env_steps + env_steps)


class Stage(NamedTuple):
    """Ready to train. Nothing in its `settings` is left to choose."""

    settings: Settings
    place: Place
    driver: Driver
    evaluations: Evaluations | None
    datasets: Datasets
    experience: Experience | None
    watches: list[Watch]
    tuning: Tuning | None
    curriculum: Curriculum | None
