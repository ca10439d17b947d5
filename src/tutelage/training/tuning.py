"""Choosing a trained policy's `execute` and `noise` by trial, with successive halving.

When a flow policy has been trained, every pair of values from `tuning.execute` and `tuning.noise`
is rolled out on the same episodes. The best third then runs three times as many new ones, until one
is left. Where there are successes, an episode scores 1 for a success and up to 1 more for its best
reward; otherwise it scores its return. The run keeps the values that it began with, unless others
lead by more than the standard error.

The last checkpoint holds the chosen values, and the log has them as `tuning/execute` and
`tuning/noise`. `config.yaml` keeps those that the run began with. If you set `policy.execute` or
`policy.noise`, its list is left empty, but in a copy of a run's `config.yaml` you must empty it
yourself.

Evaluations have other starting states than these trials, so the choice does not bias them. There
are no trials in a run that stops early or has `evaluation.every=0`.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float

from tutelage.config.settings import Settings
from tutelage.core.errors import InputError
from tutelage.core.form import Form
from tutelage.core.words import counted
from tutelage.envs.backends import SEED_STRIDE
from tutelage.judge.rollouts import Evaluation
from tutelage.maths.statistics import standard_error
from tutelage.nets.trained import Trained
from tutelage.system.display import Display
from tutelage.training.evaluations import Evaluator, evaluated

EPISODES = 20

TUNING_SEED = 750_000
"""Added to the run's seed, so that no evaluation has the starts that chose a policy."""


class Tuning:
    """All candidates run the same episodes. The best third then runs new ones, three times as
    many. The first candidate always goes on, and is kept unless another leads it by more than the
    standard error, since the best of several equals always seems ahead."""

    def __init__(self, evaluator: Evaluator, settings: Settings, forms: Sequence[Form]) -> None:
        self._evaluator, self._forms = evaluator, forms
        usual = min(max((settings.steps or 0) // 100, 2), EPISODES)
        self._episodes, self._seed = settings.tuning.episodes or usual, TUNING_SEED + settings.seed
        self._chosen: Form | None = None

    @classmethod
    def of(cls, evaluator: Evaluator | None, settings: Settings, form: Form) -> "Tuning | None":
        asked = settings.tuning
        if max(asked.execute, default=1) > form.chunk:
            raise InputError(
                f"tuning.execute holds {max(asked.execute)}, and a chunk has only "
                f"{counted(form.chunk, 'action')}. Lower it, or raise policy.chunk."
            )
        if asked.noise and form.head != "flow":
            raise InputError("tuning.noise is for a flow policy. Use --algo flow, or leave it out.")
        if 0 in (asked.episodes, settings.evaluation.every) or not (asked.execute or asked.noise):
            return None
        if evaluator is None:
            raise InputError("Tuning rolls the policy out. Pass --env, or set tuning.episodes=0.")
        executes: Sequence[int | None] = asked.execute or (form.execute,)
        pairs = itertools.product(executes, asked.noise or [form.noise])
        forms = dict.fromkeys(replace(form, execute=n, noise=noise) for n, noise in pairs)
        return cls(evaluator, settings, sorted(forms, key=lambda each: each != form))

    def restore(self, form: Form) -> None:
        """A run that is extended acts as it was tuned to, until it is tuned again."""
        self._chosen = form

    def applied(self, trained: Trained) -> Trained:
        return trained if self._chosen is None else _with_form(trained, self._chosen)

    def run(self, trained: Trained, display: Display) -> dict[str, float]:
        """Gives its metrics."""
        trials: dict[Form, list[Evaluation]] = {form: [] for form in self._forms}
        left, episodes, used = list(trials), self._episodes, 0
        first = best = left[0]
        while len(left) > 1:
            display.note(
                f"Trying {len(left)} pairs of policy.execute and policy.noise, for "
                f"{counted(episodes, 'episode')} each."
            )
            for form in left:
                seed = self._seed + SEED_STRIDE * used
                found = evaluated(self._evaluator, _with_form(trained, form), episodes, seed)
                trials[form].append(found)
                display.note(f"  {_described(form)}: {_summary(trials[form])}")
            scores = dict(zip(left, merits([trials[form] for form in left]), strict=True))
            ranked = sorted(left[1:], key=lambda form: -scores[form].mean())
            lead = scores[ranked[0]] - scores[first]
            best = ranked[0] if lead.mean() > standard_error(lead) else first
            left = [first, *ranked][: math.ceil(len(left) / 3)]
            used, episodes = used + episodes, 3 * episodes
        self._chosen = best
        display.note(f"Chose {_described(self._chosen)}. Evaluations use other episodes.")
        return {"tuning/execute": self._chosen.actions_taken, "tuning/noise": self._chosen.noise}


def merits(candidates: Sequence[Sequence[Evaluation]]) -> list[Float[np.ndarray, " episodes"]]:
    """For each policy, one number for each episode of its evaluations, by which to rank them.

    Without successes it is the return. With them, an episode scores 1 for a success and up to 1 for
    its best reward, which tells a near miss from a policy that is stuck. Its return would not do,
    since a success may end the episode and so forfeit reward.
    """
    if not any(_successes(each).any() for each in candidates):
        return [np.concatenate([found.returns for found in each]) for each in candidates]
    best = [np.concatenate([found.best_rewards for found in each]) for each in candidates]
    lowest, span = np.concatenate(best).min(), np.ptp(np.concatenate(best)) or 1.0
    pairs = zip(candidates, best, strict=True)
    return [_successes(each) + (rewards - lowest) / span for each, rewards in pairs]


def _successes(trials: Sequence[Evaluation]) -> Bool[np.ndarray, " episodes"]:
    return np.concatenate([found.successes or [False] * found.episodes for found in trials])


def _summary(trials: Sequence[Evaluation]) -> str:
    returns = np.concatenate([found.returns for found in trials])
    episodes = counted(len(returns), "episode")
    if all(found.successes is None for found in trials):
        return f"return {returns.mean():.4g} in {episodes}"
    best = np.concatenate([found.best_rewards for found in trials]).mean()
    return f"{_successes(trials).sum()} of {episodes} succeeded, mean best reward {best:.3g}"


def _described(form: Form) -> str:
    noise = f", policy.noise={form.noise:g}" if form.head == "flow" else ""
    return f"policy.execute={form.actions_taken}{noise}"


def _with_form(trained: Trained, form: Form) -> Trained:
    return trained._replace(blueprint=replace(trained.blueprint, form=form))
