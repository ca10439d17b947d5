"""The driver that learns online, in environments."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from tutelage.buffers.datasets import Datasets
from tutelage.collect.behaviour import BehaviourPolicy
from tutelage.collect.local import Step
from tutelage.collect.statistics import EpisodeStatistics
from tutelage.collect.success_bonus import SuccessBonus
from tutelage.core import tree
from tutelage.core.batch import Batch
from tutelage.core.form import recall
from tutelage.core.tree import Tree
from tutelage.maths.reward_units import RewardMeter, RewardUnits
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.nets.trained import Networks, Trained
from tutelage.parts.table import Table
from tutelage.parts.updater import BatchSource, Updater
from tutelage.training.reward_check import RewardCheck
from tutelage.training.samplers import ReplaySampler, RolloutSampler


@dataclass
class OnlineDriver:
    """A step is one step of one environment. On resuming, episodes start again, and so does an
    unfinished rollout; all else carries on. An annealed rate follows the new total of steps."""

    updater: Updater
    blueprint: Blueprint
    statistics: Statistics
    datasets: Datasets
    seed: int
    behaviour: BehaviourPolicy
    episodes: EpisodeStatistics
    sampler: RolloutSampler | ReplaySampler
    running_statistics: bool
    hold: int
    """The updates for which the actor is frozen, and its statistics with it."""
    meter: RewardMeter
    bonus: SuccessBonus | None
    reward_check: RewardCheck | None
    _begun: bool = False
    _unseen: list[Tree] = field(default_factory=list)
    """Observations that the statistics do not count yet."""

    @property
    def updates(self) -> int:
        return self.updater.updates

    @property
    def steps(self) -> int:
        return self.episodes.steps

    env_steps = steps

    def advance(self, until: int) -> None:
        if not self._begun:
            self.episodes.begin(self.seed)
            if self.episodes.guard and isinstance(self.sampler, ReplaySampler) and not self.updates:
                self.sampler.warmup_steps += self.steps  # Those so far may all have been trials.
            self._rng, self._begun = np.random.default_rng([self.seed, 6, self.steps]), True
            self._normalizer = jax.device_put(self.statistics.normalizer())
        with self.updater.undone_on_failure():
            while self.steps < until:
                before = self.steps
                step, counts = self.episodes.step(
                    self.statistics, self._normalizer, self.sampler.ahead
                )
                if step.broken is not None:
                    self.sampler.cut(step.broken)
                step = self._reviewed(step)
                made = range(before, self.steps)
                may_change = self.sampler.add(step, counts, made, self._supply, self._rng)
                if self.running_statistics and self.updates >= self.hold:
                    seen = self._frames(step.rows)
                    self._unseen.append(seen if counts.all() else tree.take(seen, counts))
                    if may_change:
                        self._count_unseen()

    def _count_unseen(self) -> None:
        guard = self.episodes.guard
        if guard is not None and guard.statistics.seen == self.statistics.seen:
            guard.critics = self.updater.networks.critics
        self.statistics = self.statistics.add(tree.concatenate(self._unseen))
        self._normalizer, self._unseen = jax.device_put(self.statistics.normalizer()), []

    @property
    def success_forfeits_reward(self) -> bool:
        return self.bonus is not None and self.bonus.amount > 0

    def _reviewed(self, step: Step) -> Step:
        """Tell the other parts what the rewards so far have shown."""
        guard, tether, check = self.episodes.guard, self.episodes.tether, self.reward_check
        if check is not None:
            check.watch(step.rows, step.real, self.steps)
            if tether is not None:
                tether.knows_level = not check.differs
            if isinstance(self.sampler, ReplaySampler):
                self.sampler.trusts_demonstrations = not check.differs
        if self.bonus is None:
            return step
        self.bonus.watch(step)
        if guard is not None and guard.scores_returns:
            guard.ignores_scores = self.success_forfeits_reward
        return self.bonus.added(step)

    def _frames(self, rows: Batch) -> Tree:
        """For the statistics, a step's own change stands for each change within a window."""
        if (window := self.blueprint.form.window) == 1:
            return rows.obs
        moving = self.blueprint.step.moving
        (change,) = recall([rows.obs, rows.next_obs], moving)
        # Other leaves have no statistics, so their rows need not be kept.
        leaves = zip(tree.leaves(change), moving, strict=True)
        change = tuple(leaf if moves else rows.reward for leaf, moves in leaves)
        return (*[change] * (window - 1), rows.obs)

    def take_metrics(self) -> dict[str, float]:
        metrics = self.episodes.take_metrics() | self.updater.take_metrics()
        if isinstance(self.sampler, ReplaySampler) and "critic/value_mean" in metrics:
            metrics["critic/value_mean"] = self.meter.units.value_of(metrics["critic/value_mean"])
        return metrics | self.sampler.take_metrics()

    def trained(self) -> Trained:
        networks, guard = self.updater.networks, self.episodes.guard
        if guard is None:
            return Trained(self.blueprint, self.statistics, networks, self.meter.units)
        alike = guard.statistics.seen == self.statistics.seen
        deployed = Networks(guard.deployed, networks.critics if alike else guard.critics)
        return Trained(self.blueprint, guard.statistics, deployed, self.meter.units)

    @property
    def state(self) -> dict[str, Any]:
        guard, tether = self.episodes.guard, self.episodes.tether
        return self.updater.saved | {
            "env_steps": np.array(self.steps),
            "explorer": self.behaviour.state.get(),
            "reward_meter": self.meter.state,
            "replay": self.sampler.state,
            "guard": guard and guard.state,
            # The policy's file holds the statistics of the deployed one.
            "running": {"statistics": self.statistics, "critics": guard.critics}
            if guard and self.running_statistics
            else None,
            "tether": tether and tether.state,
            "success_bonus": self.bonus and self.bonus.state,
            "reward_check": self.reward_check and self.reward_check.state,
            "demonstrations": self.datasets.state,
        }

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self.behaviour.state.put(state["explorer"])
        helpers: dict[str, Any] = {"guard": self.episodes.guard, "tether": self.episodes.tether}
        helpers |= {"success_bonus": self.bonus, "reward_check": self.reward_check}
        for name, helper in helpers.items():
            if helper is not None:
                helper.state = state[name]
        self.updater.saved, self.episodes.steps = state, int(state["env_steps"])
        if (running := state["running"]) and (guard := self.episodes.guard):
            self.statistics, guard.critics = running["statistics"], running["critics"]
        self.meter.state = state["reward_meter"]
        self.sampler.state, self.datasets.state = state["replay"], state["demonstrations"]

    def _supply(self, table: Table) -> BatchSource:
        tether = self.episodes.tether
        strength: Any = tether and np.float32(tether.strength)
        units = _on_device(self.meter.settled())
        scale: Any = self.reward_check.scale if self.reward_check else 1
        scale = None if scale == 1 else np.float32(scale)
        tables = self.datasets.tables(self.updates)
        return BatchSource(table, tables, self._normalizer, strength, units, scale)


@lru_cache(maxsize=1)  # Python's numbers would be converted anew at every update.
def _on_device(units: RewardUnits) -> RewardUnits | None:
    return None if units.is_identity else jax.device_put(units)
