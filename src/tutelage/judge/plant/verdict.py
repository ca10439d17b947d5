"""The verdict: `better`, `worse` or `unknown`, with what it rests on. The policy meets the very
disturbances that the incumbent met, so the two are compared row by row.

A run of `--algo model` ends with a `verdict`. `evaluate --data` gives one for a table of a plant,
or for any log with `estimate.model=true`; otherwise its verdict is `unknown`. It fits the models
again, and without `data.options` it reads the table as the run did. Half of the models and a third
of the rows are kept for judging. Rows are assigned by their position, so judge a policy on the log
as it was read in training, or on a later one.

The policy takes over at many places in the log, and its first steps after each are not counted. A
function cannot watch the incumbent beforehand, so it takes over earlier still. The baseline is the
policy of `--baseline` in the same models, or else the logged rewards. With
`estimate.baseline_rows`, the steps in which the incumbent recovers from other rows are left out
too.

`estimates.model`, `baseline` and `change` each give the mean reward of a step as `step_reward`,
that divided by 1 − `discount` as `value`, and the 95% `interval` of the value. An interval covers
the differences between the models and between the pieces of the log. A tenth of the change is added
as a further standard error, for the faults that all the models share. `basis` has the printed
sentences.

`estimates.model.trusted` is false, `doubts` says why, and the verdict is never `better`, in these
cases:

- An action does not vary enough apart from feedback.
- Over a tenth of the models' held-out errors could be predicted from the signals.
- A reward formula had to be fitted, and explains under 90% of the rewards' variance.
- The policy takes a signal or an action well beyond its range in the log in over 3% of its steps.
- The policy has learned from this very log with another learner than `model`. The log is recognised
  by its contents or its path.

Only the last two cases still allow `worse`. If one of them holds for the policy of `--baseline`,
the verdict is never `worse`.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool

from tutelage.core.words import counted
from tutelage.data.process import advice
from tutelage.data.process.log import ages
from tutelage.judge.plant import trials
from tutelage.judge.plant.levels import Level, Totals, level_of_a_log
from tutelage.judge.plant.trials import Pieces
from tutelage.plant import responses, summary
from tutelage.plant.model import PlantModel
from tutelage.plant.simulator import Simulator, Trajectory

Outcome: TypeAlias = Literal["better", "worse", "unknown"]

DISCOUNT = 0.99

MISFIT = 0.1
"""All members share their form, and so its faults. The standard error has this share of the
estimated change added for those."""

ROUNDING = 0.005
"""It also has this share of the rewards' standard deviation. Rounded and held cells make even the
incumbent itself differ a little from its log."""

MAX_OUTSIDE, MARGIN = 0.03, 0.25
"""The share of its steps that a policy may spend outside the log's ranges, by more than so many
standard deviations."""

SEEN = (
    "{} has learned from this very log, so it may have memorised its disturbances and look better "
    "than it is. Evaluate it on a later log, saved under another name."
)

LIMITS = (
    "It holds while the plant and its disturbances stay like those of the log. It is no proof of "
    "safety: let the policy watch the plant first, and then take over under supervision."
)


class Contender(NamedTuple):
    policy: Any
    """A Trained or a function."""
    has_seen: bool = False
    """Whether it has learned from the rows that it is judged on."""


@dataclass(frozen=True)
class Judgement:
    verdict: Outcome
    policy: Level
    baseline: Level
    change: Level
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
            "basis": self.lines,
        }

    @property
    def lines(self) -> list[str]:
        return [self.headline, *self.doubts, *self.basis]

    @property
    def headline(self) -> str:
        (low, high), policy, baseline = self.change.interval, self.policy.mean, self.baseline.mean
        if self.doubts and self.verdict == "unknown":
            return "The log cannot tell whether the policy is better than the baseline."
        opening = (
            "No difference is shown" if self.verdict == "unknown" else self.verdict.capitalize()
        )
        return (
            f"{opening}: in the models the reward per step is {policy:.4g} under the policy, "
            f"against {baseline:.4g} under the baseline (95% interval of the change {low:+.3g} to "
            f"{high:+.3g})."
        )

    def __str__(self) -> str:
        return "\n  ".join([f"Verdict: {self.verdict}", *self.lines])


def judge(
    model: PlantModel,
    policy: Contender,
    baseline: Contender | None,
    seed: int,
    discount: float | None,
) -> Judgement:
    """With no `baseline`, that is the log's own controller."""
    simulator = model.judging
    settling = min(3 * responses.response_time(simulator), simulator.usual_room // 2)
    in_python = not all(trials.is_compiled(each.policy) for each in (policy, baseline) if each)
    pieces = Pieces.of(simulator.rows, settling, in_python)
    counts = pieces.going & (np.arange(len(pieces.going)) >= settling)[:, None]
    ours = trials.run(policy.policy, simulator, pieces, seed)
    doubts = summary.doubts(model)
    flattered = _flattering("The policy", policy, ours, simulator, counts)
    logged, steps = model.simulator.logged_rewards(), model.simulator.rows.left > 0
    if baseline is None:
        own = _own_rows(model, 3 * settling)
        counts &= own[pieces.rows]
        theirs, rival_flattered = Totals.of(logged[pieces.rows], counts), []
        level = level_of_a_log(logged[own & steps])
    else:
        rival = trials.run(baseline.policy, simulator, pieces, seed)
        theirs = Totals.of(rival.reward, counts)
        level = theirs.level()
        rival_flattered = _flattering("The baseline", baseline, rival, simulator, counts)
    earned = Totals.of(ours.reward, counts)
    control = (theirs, level) if baseline is None else None
    gain = earned.less(theirs).level(control)
    change, policy_level = (
        each.widened(MISFIT * gain.mean).widened(ROUNDING * logged[steps].std())
        for each in (gain, earned.level(control))
    )

    verdict: Outcome = "unknown"
    if not (doubts or flattered) and change.interval[0] > 0:
        verdict = "better"
    elif not (doubts or rival_flattered) and change.interval[1] < 0:
        verdict = "worse"
    return Judgement(
        verdict,
        policy_level,
        level,
        change,
        int(counts.sum()),
        _basis(model, int(counts.sum()), baseline is None),
        (*doubts, *flattered, *rival_flattered * (verdict == "unknown")),
        discount or DISCOUNT,
    )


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


def _flattering(
    who: str,
    side: Contender,
    trajectory: Trajectory,
    simulator: Simulator,
    counts: Bool[np.ndarray, "steps pieces"],
) -> list[str]:
    """Why a side may look better than it is. It can then lose, but not win."""
    names, counted_steps = simulator.layout.names, np.tile(counts, len(simulator.members.own))
    found = simulator.scales.beyond(
        trajectory.signals[counted_steps], trajectory.action[counted_steps], np
    )
    shares = np.mean(found > MARGIN, axis=0)
    strays = (
        f"{who} takes {(*names.signals, *names.actions)[shares.argmax()]} beyond its range in the "
        f"log in {shares.max():.0%} of the steps, where the models can only guess."
    )
    return [strays] * bool(shares.max() > MAX_OUTSIDE) + [SEEN.format(who)] * side.has_seen


def _basis(model: PlantModel, steps: int, logged: bool) -> tuple[str, ...]:
    said = [
        f"This rests on {len(model.judging.members.own)} models that were fitted to the log, and "
        f"on the disturbances of {counted(steps, 'step')} of it. Training in a model uses "
        "neither. A policy that has learned from those steps in another way may look better than "
        "it is."
    ]
    if not logged:
        said.append("The baseline is another policy, which ran in the same models.")
    elif not model.baseline.all():
        said.append(
            "The baseline is the logged reward on the rows of estimate.baseline_rows, except those "
            "in which the controller was recovering from other rows."
        )
    else:
        hint = advice.baseline_hint(model.findings.modes)
        whole = "The baseline is the logged reward on all rows, any manual operation included."
        said.append(f"{whole} {hint or ''}".rstrip())
    return (*said, LIMITS)
