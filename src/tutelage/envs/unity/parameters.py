"""Environment parameters: numbers, samplers that the game draws from, and curricula of either.

Parameters go under `environment_parameters` in a trainer file, or under `env.game.parameters`. Each
is a number, a sampler (`constant`, `uniform`, `gaussian` or `multirangeuniform`) or a curriculum,
written as in ML-Agents.

A lesson ends once `min_lesson_length` training episodes have ended in it, and its measure is above
`threshold`. The measure `reward` is the mean return of those episodes, and `progress` is the share
of the run's steps. Evaluations during training use the present lesson. On resuming,
`env.game.lessons` can only move a curriculum forward.
"""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta

from tutelage.core import fields
from tutelage.core.errors import InputError, suggest
from tutelage.envs.unity.settings import GameSettings

LESSON = "lesson/"
"""Before a parameter's name, in the log and in a checkpoint."""

Float32: TypeAlias = Annotated[float, Meta(ge=-3e38, le=3e38)]
Seed: TypeAlias = Annotated[int, Meta(ge=-1, lt=2**31)]


@dataclass(frozen=True)
class Constant:
    value: Float32 = 0.0
    seed: Seed = -1


@dataclass(frozen=True)
class Uniform:
    min_value: Float32 = 0.0
    max_value: Float32 = 1.0
    seed: Seed = -1


@dataclass(frozen=True)
class Gaussian:
    mean: Float32 = 1.0
    st_dev: Float32 = 1.0
    seed: Seed = -1


@dataclass(frozen=True)
class Ranges:
    intervals: tuple[tuple[Float32, Float32], ...] = ((0.0, 1.0),)
    seed: Seed = -1


Sampler: TypeAlias = Constant | Uniform | Gaussian | Ranges

SAMPLERS: dict[str, type[Sampler]] = {
    "constant": Constant,
    "uniform": Uniform,
    "gaussian": Gaussian,
    "multirangeuniform": Ranges,
}


@dataclass(frozen=True)
class Criteria:
    """A lesson is over once `min_lesson_length` episodes have ended in it, and the share of the
    run's steps or the mean return of those episodes is above `threshold`."""

    behavior: str | None = None
    measure: Literal["progress", "reward"] = "reward"
    threshold: float = 0.0
    min_lesson_length: Annotated[int, Meta(ge=0, le=10**7)] = 0
    signal_smoothing: bool = True
    require_reset: bool = False


@dataclass(frozen=True)
class Lesson:
    value: Sampler
    name: str = ""
    completion_criteria: Criteria | None = None


def lessons_of(given: Any, place: str) -> list[Lesson]:
    """A parameter without a curriculum has one lesson. `place` is its key among the settings."""
    if not (isinstance(given, Mapping) and "curriculum" in given):
        return [Lesson(_sampler(given, place))]
    entries, place = given["curriculum"], f"{place}.curriculum"
    if len(given) > 1 or not (isinstance(entries, list) and entries):
        raise InputError(f"'{place}' must stand alone, and list its lessons, each after a '-'.")
    lessons = [_lesson(entry, f"{place}.{number}") for number, entry in enumerate(entries)]
    for number, lesson in enumerate(lessons[:-1]):
        if lesson.completion_criteria is None:
            raise InputError(f"'{place}.{number}' would never end. Give it completion_criteria.")
    return lessons


def _lesson(given: Any, place: str) -> Lesson:
    if not (isinstance(given, Mapping) and "value" in given):
        raise InputError(f"'{place}' is a lesson. Give it a `value`.")
    for key in given.keys() - (known := {"value", "name", "completion_criteria"}):
        raise InputError(f"There is no setting '{place}.{key}'. {suggest(key, known)}")
    criteria = given.get("completion_criteria")
    if criteria is not None:
        criteria = fields.build(Criteria, criteria, f"{place}.completion_criteria.")
        if criteria.measure == "progress" and not 0 <= criteria.threshold <= 1:
            raise InputError(f"'{place}' ends by progress, so give it a threshold from 0 to 1.")
    return Lesson(_sampler(given["value"], f"{place}.value"), str(given.get("name", "")), criteria)


def _sampler(given: Any, place: str) -> Sampler:
    if not isinstance(given, Mapping):
        return Constant(fields.convert(given, Float32, place))
    if given.keys() != {"sampler_type", "sampler_parameters"}:
        raise InputError(
            f"'{place}' has the keys {', '.join(map(str, given))}. Give a number, a `curriculum`, "
            "or `sampler_type` with `sampler_parameters`."
        )
    if (kind := str(given["sampler_type"])) not in SAMPLERS:
        raise InputError(f"'{place}.sampler_type' cannot be '{kind}'. {suggest(kind, SAMPLERS)}")
    sampler: Sampler = fields.build(
        SAMPLERS[kind], given["sampler_parameters"], f"{place}.sampler_parameters."
    )
    intervals = sampler.intervals if isinstance(sampler, Ranges) else ()
    if isinstance(sampler, Uniform):
        intervals = ((sampler.min_value, sampler.max_value),)
    if any(low > high for low, high in intervals):
        raise InputError(f"'{place}' has a minimum above its maximum. Swap the two.")
    return sampler


class Curriculum:
    """The parameters of one run. `lessons` holds the present one of each that has several."""

    def __init__(
        self, settings: GameSettings, note: Callable[[str], None] = lambda _: None
    ) -> None:
        self._note = note
        self._plans = {
            name: lessons_of(given, f"env.game.parameters.{name}")
            for name, given in settings.parameters.items()
        }
        for name in (name for name in self._plans if not name.isascii()):
            raise InputError(f"Unity takes only ASCII in a parameter's name. Rename '{name}'.")
        self.lessons = {name: 0 for name, plan in self._plans.items() if len(plan) > 1}
        for name, number in settings.lessons.items():
            if number >= len(self._plans.get(name, ())):
                raise InputError(
                    f"The parameter '{name}' has no lesson {number}. They count from 0."
                )
            self.lessons |= {name: number} if name in self.lessons else {}
        criteria = [each.completion_criteria for plan in self._plans.values() for each in plan]
        longest = max((each.min_lesson_length for each in criteria if each), default=0)
        self._returns: deque[float] = deque(maxlen=max(1, longest))
        self._smoothed = dict[str, float]()
        self.wants_reset = False

    @property
    def values(self) -> dict[str, Sampler]:
        return {name: plan[self.lessons.get(name, 0)].value for name, plan in self._plans.items()}

    def finish(self, earned: float) -> None:
        """Told of each training episode's return."""
        self._returns.append(earned)

    def review(self, progress: float) -> None:
        """Go on from every lesson that is complete."""
        done = [name for name in self.lessons if self._is_complete(name, progress)]
        if done:
            self.go_to(self.lessons | {name: self.lessons[name] + 1 for name in done})
            self._returns.clear()
            self._smoothed.clear()  # Or an easy lesson's returns would end the next one too.
        for name in done:
            title = self._plans[name][self.lessons[name]].name
            self._note(f"{name} is now at lesson {self.lessons[name]}{title and f' ({title})'}.")

    def go_to(self, lessons: dict[str, int]) -> None:
        for name, number in self.lessons.items():
            criteria = self._plans[name][number].completion_criteria
            self.wants_reset |= bool(
                lessons[name] != number and criteria and criteria.require_reset
            )
        self.lessons = lessons

    def _is_complete(self, name: str, progress: float) -> bool:
        present, *later = self._plans[name][self.lessons[name] :]
        criteria, returns = present.completion_criteria, self._returns
        if not later or criteria is None or len(returns) < criteria.min_lesson_length:
            return False
        if criteria.measure == "progress":
            return progress > criteria.threshold
        if not returns:
            return False
        mean = sum(returns) / len(returns)
        if criteria.signal_smoothing:
            mean = self._smoothed[name] = 0.25 * self._smoothed.get(name, mean) + 0.75 * mean
        return mean > criteria.threshold
