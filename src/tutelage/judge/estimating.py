"""Off-policy evaluation: a policy's return, estimated from a log, and the reasons to doubt it.

If the log has rewards, `estimates` holds estimates of the discounted return that the greedy policy
would earn from the log's starting states. Each has a `value`, a 95% `interval`, `trusted` and
`doubts`. `log_value` is the same return as it was logged, and `discount` is the discount that all
of them use.

- `fqe` is fitted Q evaluation. Its interval comes from the spread of several critics, each of which
  learns from its own random weighting of the episodes.
- `is`, `wis` and `dr` are per-decision importance sampling, its weighted form, and the doubly
  robust estimate. Their intervals come from resampling the episodes, and `effective_sample_size`
  says how many episodes the weights are worth. They need `log_probs` in every episode, as densities
  in the units of the logged actions. Those of a run with `record=true` are of the action before it
  was clipped, and parameter noise has none. A greedy continuous action has no density, so they
  judge the policy with Gaussian noise of `estimate.bandwidth`, in units of half the action's range.
- `coverage`, beside the estimates, is the share of states in which one of the 20 nearest logged
  steps acts like the policy. It says nothing of safety.

`trusted` is false for all four, and the first of their `doubts` is that the observation may not be
the whole state. An interval covers chance in the log, and no such bias. There are further doubts in
these cases:

- The log has fewer than 10 episodes, or over a quarter of the discount's weight lies past the ends
  of its truncated episodes.
- For `fqe`, which guesses the values of actions that the log lacks, coverage is under 80%.
- For the other three, the effective sample size is under 10, the weights have so heavy a tail that
  their variance is unbounded, or a step's weight does not average about 1, which points to wrong
  probabilities. With long episodes, one of these is the usual outcome.

After a truncated episode, the mean of its last ten rewards is taken to go on for ever, so that all
estimates are on the scale of `fqe`. A continuous process is first cut into episodes of 400 steps. A
policy with a window, memory, past actions, `max_step`, a chunk or a flow gets none of these
estimates.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from tutelage.config.settings import EstimateSettings
from tutelage.core import tree
from tutelage.core.batch import Action
from tutelage.core.tree import Tree
from tutelage.data.dataset import Dataset
from tutelage.data.table import Selection, has_masks, to_table, value_after
from tutelage.judge import coverage, importance
from tutelage.judge.fitting import Fit, Fitter
from tutelage.maths.statistics import student_interval
from tutelage.nets.acting import Greedy
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.nets.trained import Trained
from tutelage.nets.trunk import Sensor
from tutelage.system.display import Display

MIN_EPISODES = 10
"""Below this many, or this effective number, an estimate has a further doubt."""

MIN_COVERAGE = 0.8
MAX_UNSEEN = 0.25
"""The most of the discount's weight that may lie past the cuts of the log's episodes."""

HIDDEN_STATE = (
    "the observations may not show the whole state, as with dead time or an unmeasured load, which "
    "a log cannot rule out; the true return can then lie far outside the interval, and a worse "
    "policy can look better"
)
"""The doubt that every estimate has, and its first."""


class Estimator:
    """Holds what depends on the log alone. Actions are compared in the units of `blueprint`."""

    def __init__(
        self,
        dataset: Dataset,
        blueprint: Blueprint,
        normalized: bool,
        settings: EstimateSettings,
        seed: int,
    ) -> None:
        self._dataset, self._blueprint = dataset, blueprint
        self._settings, self._seed = settings, seed
        layout, codec, masked = blueprint.observations, blueprint.actions, has_masks(dataset)
        self.discount = discount = settings.discount or _usual_discount(dataset)
        self.rows = to_table(dataset, layout, codec, normalized, masked)
        wanted = Selection(frozenset(["reward", "next_obs"]))
        self._linked = to_table(dataset, layout, codec, normalized, masked, wanted)

        # What would have followed a cut is added to the last reward, as values include it too.
        lengths = np.array([len(episode) for episode in dataset])
        rewards = np.concatenate([e.rewards for e in dataset if e.rewards is not None], dtype=float)
        rewards[lengths.cumsum() - 1] += [discount * value_after(e, discount) for e in dataset]
        self._steps = steps = importance.Steps(lengths, rewards, discount)
        episode = steps.episode[wanted.kept(dataset)]
        self._fitter = Fitter(
            self._linked, episode, len(dataset), blueprint, discount, settings.updates, seed
        )
        self._log_probs = None
        if len(logged := [e.log_probs for e in dataset if e.log_probs is not None]) == len(dataset):
            stretch = 0 if normalized else codec.log_stretch
            self._log_probs = np.concatenate(logged, dtype=float) + stretch
        self._log_value = self._bootstrapped(importance.mean_of(steps.discounted(rewards)))

    def __call__(self, trained: Trained, display: Display) -> dict[str, Any]:
        greedy, rows, linked = Greedy.of(trained), self.rows, self._linked
        chosen = self._actions(greedy, rows.obs, rows.mask)
        fit = self._fitter.fit(self._actions(greedy, linked.next_obs, linked.next_mask), display)
        covered, doubts = self._coverage(chosen), self._doubts_about_the_log()
        strays = [
            f"the log has an action like the policy's in only {covered:.0%} of its states, so the "
            "values of the others are guesses"
        ] * (covered < MIN_COVERAGE)
        estimates = {"fqe": _judged(self._fitted(fit, chosen), doubts + strays)}
        effective = None
        if self._log_probs is not None:
            weighed, effective, reasons = self._weighed(fit, chosen, self._log_probs)
            estimates |= {name: _judged(each, doubts + reasons) for name, each in weighed.items()}
        return {
            "discount": self.discount,
            "log_value": self._log_value,
            "estimates": estimates,
            "effective_sample_size": effective,
            "coverage": covered,
        }

    def _actions(self, greedy: Greedy, obs: Tree, mask: Any) -> Action:
        taken = tree.in_chunks(lambda columns: greedy(*columns), (obs, mask))
        return self._blueprint.actions.encode(taken)

    def _fitted(self, fit: Fit, chosen: Action) -> dict[str, Any]:
        starts = self._steps.starts
        first = fit.values(tree.take(self.rows.obs, starts), Action(*tree.take(chosen, starts)))
        each = np.mean(first * self._fitter.weights.T, axis=1)
        value = float(first.mean())
        return {"value": value, "interval": student_interval(value, each.std(ddof=1), len(each))}

    def _weighed(
        self, fit: Fit, chosen: Action, log_probs: Float[np.ndarray, " steps"]
    ) -> tuple[dict[str, Any], float, list[str]]:
        steps, (obs, logged, *_), width = self._steps, self.rows, self._settings.bandwidth
        gaps = (logged.continuous - chosen.continuous).astype(float) / width
        ours = np.sum(-0.5 * gaps**2 - math.log(width * math.sqrt(2 * math.pi)), axis=1)
        ours[(logged.discrete != chosen.discrete).any(axis=1)] = -np.inf
        log_ratios = np.minimum(ours - np.maximum(log_probs, -700), importance.MAX_LOG_WEIGHT)
        weights = importance.products(steps, log_ratios)
        # V is that of the noisy policy, which one draw estimates without bias.
        noise = np.random.default_rng([self._seed, 12]).normal(0, width, gaps.shape)
        noisy = chosen._replace(continuous=(chosen.continuous + noise).astype(np.float32))
        q, v = (fit.values(obs, action).mean(axis=0) for action in (logged, noisy))
        estimates = {
            "is": importance.per_decision(steps, weights),
            "wis": importance.weighted(steps, weights),
            "dr": importance.doubly_robust(steps, weights, q, v),
        }
        effective, reasons = importance.effective_sample_size(steps, weights), []
        if effective < MIN_EPISODES:
            reasons.append(f"the effective sample size is only {effective:.1f} episodes")
        elif importance.tail_shape(steps, weights) > 0.5:
            reasons.append(
                "rare episodes carry much of the weight, so the intervals are too narrow"
            )
        if not 0.5 < (mean_ratio := float(np.exp(log_ratios).mean())) < 2:
            reasons.append(
                f"a step's weight averages {mean_ratio:.2g} and not 1, so the logged probabilities "
                "are wrong, or the log never tried what the policy does"
            )
        return {name: self._bootstrapped(e) for name, e in estimates.items()}, effective, reasons

    def _bootstrapped(self, estimate: Any) -> dict[str, Any]:
        value, interval = importance.bootstrap(estimate, len(self._dataset), self._seed)
        return {"value": value, "interval": interval}

    def _coverage(self, chosen: Action) -> float:
        rows, features = self._neighbourhood
        pair = (Action(*tree.take(action, rows)) for action in (self.rows.action, chosen))
        return coverage.coverage(features, *pair)

    @cached_property
    def _neighbourhood(self) -> tuple[np.ndarray, Float[np.ndarray, "rows width"]]:
        """Some of the rows, and their observations as vectors."""
        layout, (obs, logged, *_) = self._blueprint.observations, self.rows
        sensors = [Sensor.of(leaf) for leaf in layout.leaves]
        width = sum(math.prod(sensor.shape) for sensor in sensors)
        rows = coverage.sample_rows(len(logged.discrete), width, self._seed)
        seen = tree.take(obs, rows)
        seen = Statistics.empty(layout).add(seen).normalizer()(seen)
        floats = [np.asarray(s(leaf)) for s, leaf in zip(sensors, tree.leaves(seen), strict=True)]
        return rows, np.concatenate([f.reshape(len(rows), f[0].size) for f in floats], axis=1)

    def _doubts_about_the_log(self) -> list[str]:
        doubts = []
        if len(self._dataset) < MIN_EPISODES:
            doubts.append(f"the log has only {len(self._dataset)} episodes to start from")
        unseen = np.mean([0 if e.terminated else self.discount ** len(e) for e in self._dataset])
        if unseen > MAX_UNSEEN:
            doubts.append(
                f"{unseen:.0%} of the discounted return lies past where the log's episodes are "
                "truncated; lower estimate.discount"
            )
        return doubts


def _usual_discount(dataset: Dataset) -> float:
    cut = [len(episode) for episode in dataset if not episode.terminated]
    if 4 * len(cut) < len(dataset):
        return 0.99
    return round(min(max(1 - 4 / float(np.median(cut)), 0.9), 0.99), 3)


def _judged(estimate: dict[str, Any], doubts: list[str]) -> dict[str, Any]:
    return estimate | {"trusted": False, "doubts": [HIDDEN_STATE, *doubts]}
