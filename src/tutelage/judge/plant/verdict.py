"""The verdict: `better`, `worse` or `unknown`, with what it rests on.

The policy meets the very disturbances that the incumbent met, so the two are compared row by row.
An interval covers how much the members differ, and how much the pieces of the log do.
"""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from jaxtyping import Bool, Float

from tutelage.core.errors import InputError
from tutelage.core.words import counted
from tutelage.data.process import advice
from tutelage.data.process.log import ages
from tutelage.judge.plant import trials
from tutelage.judge.plant.trials import Pieces
from tutelage.maths.statistics import student_interval
from tutelage.plant import responses, summary
from tutelage.plant.model import PlantModel
from tutelage.plant.simulator import Simulator, Trajectory

Outcome: TypeAlias = Literal["better", "worse", "unknown"]

DISCOUNT = 0.99

MISFIT = 0.1
"""All members share their form, and so its faults. The standard error has this share of the
estimated change added for those."""

MAX_OUTSIDE, MARGIN = 0.03, 0.25
"""The share of its steps that a policy may spend outside the log's ranges, by more than so many
standard deviations."""

LIMITS = (
    "It holds while the plant and its disturbances stay like those of the log. It is no proof of "
    "safety: let the policy watch the plant first, and then take over under supervision."
)


@dataclass(frozen=True)
class Estimate:
    """Of the mean reward for a step."""

    mean: float
    interval: tuple[float, float]

    def discounted(self, discount: float) -> dict[str, Any]:
        """As the other estimates are given: that reward for ever."""
        interval = tuple(end / (1 - discount) for end in self.interval)
        return {"value": self.mean / (1 - discount), "interval": interval, "step_reward": self.mean}


@dataclass(frozen=True)
class Judgement:
    verdict: Outcome
    policy: Estimate
    baseline: Estimate
    change: Estimate
    steps: int
    """Of the log, on which the two were compared."""
    basis: tuple[str, ...]
    doubts: tuple[str, ...]
    """Why the policy's estimate is not to be trusted."""
    discount: float

    def as_values(self) -> dict[str, Any]:
        discount = self.discount
        trust = {"trusted": not self.doubts, "doubts": list(self.doubts)}
        return {
            "verdict": self.verdict,
            "estimates": {"model": self.policy.discounted(discount) | trust},
            "baseline": self.baseline.discounted(discount) | {"steps": self.steps},
            "change": self.change.discounted(discount),
            "discount": discount,
            "basis": [self.headline, *self.doubts, *self.basis],
        }

    @property
    def headline(self) -> str:
        (low, high), policy, baseline = self.change.interval, self.policy.mean, self.baseline.mean
        if self.doubts and self.verdict == "unknown":
            return "The log cannot tell whether the policy is better than the baseline."
        opening = (
            "No difference is shown" if self.verdict == "unknown" else self.verdict.capitalize()
        )
        return (
            f"{opening}: in the models a step earns {policy:.4g} under the policy, against "
            f"{baseline:.4g} under the baseline (95% interval of the change {low:+.3g} to "
            f"{high:+.3g})."
        )

    def __str__(self) -> str:
        lines = [self.headline, *self.doubts, *self.basis]
        return "\n  ".join([f"Verdict: {self.verdict}", *lines])


def judge(
    model: PlantModel, policy: Any, baseline: Any, seed: int, discount: float | None
) -> Judgement:
    """Each is a Trained or a function. With no `baseline`, that is the log's own controller."""
    simulator = model.judging
    settling = min(3 * responses.response_time(simulator), int(np.median(simulator.rows.left)) // 2)
    in_python = not all(each is None or trials.is_compiled(each) for each in (policy, baseline))
    pieces = Pieces.of(simulator.rows, settling, in_python)
    counts = pieces.going & (np.arange(len(pieces.going)) >= settling)[:, None]
    ours = trials.run(policy, simulator, pieces, seed)
    doubts = summary.doubts(model)
    strays = _strays("The policy", ours, simulator, counts)
    if baseline is None:
        counts &= _own_rows(model, 3 * settling)[pieces.rows]
        theirs, strayed = simulator.logged_rewards()[pieces.rows][:, None], []
    else:
        rival = trials.run(baseline, simulator, pieces, seed)
        theirs, strayed = (
            _by_member(rival, counts),
            _strays("The baseline", rival, simulator, counts),
        )
    if counts.any(axis=0).sum() < 2:
        raise InputError(
            "Too few rows of the log are left to compare on. Log a longer time, or let "
            "estimate.baseline_rows hold in more rows."
        )
    earned = _by_member(ours, counts)
    misfit = MISFIT * abs(_estimate(earned - theirs, counts, 0).mean)
    change = _estimate(earned - theirs, counts, misfit)
    # Outside the log's ranges the models may flatter either side, so such a side cannot win.
    verdict: Outcome = "unknown"
    if not (doubts or strays) and change.interval[0] > 0:
        verdict = "better"
    elif not (doubts or strayed) and change.interval[1] < 0:
        verdict = "worse"
    return Judgement(
        verdict,
        _estimate(earned, counts, misfit),
        _estimate(theirs, counts, 0),
        change,
        int(counts.sum()),
        _basis(model, int(counts.sum()), baseline is None),
        (*doubts, *strays, *strayed * (verdict == "unknown")),
        discount or DISCOUNT,
    )


def _by_member(
    trajectory: Trajectory, counts: Bool[np.ndarray, "steps pieces"]
) -> Float[np.ndarray, "steps members pieces"]:
    return np.asarray(trajectory.reward, float).reshape(len(counts), -1, counts.shape[1])


def _estimate(
    rewards: Float[np.ndarray, "steps members pieces"],
    counts: Bool[np.ndarray, "steps pieces"],
    misfit: float,
) -> Estimate:
    """The truth is like one more member, and not like their mean."""
    used = counts.any(axis=0)
    sums, steps = np.sum(rewards * counts[:, None], axis=0)[:, used], counts.sum(axis=0)[used]
    means = sums.sum(axis=1) / steps.sum()
    mean, pieces = float(means.mean()), len(steps)
    chance = np.sum((sums.mean(axis=0) - mean * steps) ** 2) / steps.sum() ** 2
    spread = means.var(ddof=1) if len(means) > 1 else 0
    error = np.sqrt(chance * pieces / (pieces - 1) + spread + misfit**2)
    return Estimate(mean, student_interval(mean, float(error), pieces))


def _own_rows(model: PlantModel, recovery: int) -> Bool[np.ndarray, " rows"]:
    """The incumbent is not blamed for the steps in which it recovers from another's doing, unless
    that would leave under half of its rows."""
    since = ages(model.baseline)[0]
    after_others = ~model.baseline[np.arange(len(since)) - since]
    while True:
        own = model.baseline & ~(after_others & (since <= recovery))
        if 2 * own.sum() >= model.baseline.sum():
            return np.asarray(own)
        recovery //= 2


def _strays(
    who: str, trajectory: Trajectory, simulator: Simulator, counts: Bool[np.ndarray, "steps pieces"]
) -> list[str]:
    names, counted_steps = simulator.layout.names, np.tile(counts, len(simulator.members.own))
    found = simulator.scales.beyond(
        trajectory.signals[counted_steps], trajectory.action[counted_steps], np
    )
    shares = np.mean(found > MARGIN, axis=0)
    if shares.max() <= MAX_OUTSIDE:
        return []
    return [
        f"{who} takes {(*names.signals, *names.actions)[shares.argmax()]} beyond its range in the "
        f"log in {shares.max():.0%} of the steps, where the models can only guess."
    ]


def _basis(model: PlantModel, steps: int, logged: bool) -> tuple[str, ...]:
    said = [
        f"This rests on {len(model.judging.members.own)} models that were fitted to the log, and "
        f"that the policy was not trained in. They replay the disturbances of {counted(steps, 'step')}."
    ]
    if not logged:
        said.append("The baseline is another policy, which ran in the same models.")
    elif not model.baseline.all():
        said.append(
            "The baseline is what the log earned on the rows of estimate.baseline_rows, less those "
            "in which it recovered from the others."
        )
    else:
        hint = advice.baseline_hint(model.findings.modes)
        whole = (
            "The baseline is what the log earned on all its rows, any manual operation included."
        )
        said.append(f"{whole} {hint or ''}".rstrip())
    return (*said, LIMITS)
