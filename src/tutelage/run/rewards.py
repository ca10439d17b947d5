"""From the `rewards` settings to the Rewards that a learner gets."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tutelage.buffers.datasets import Datasets
from tutelage.buffers.recordings import Recordings
from tutelage.collect.local import blank_rows
from tutelage.config.combining import read_config
from tutelage.config.settings import CONFIG, Settings
from tutelage.core import fields, registry
from tutelage.core.batch import Need
from tutelage.core.errors import InputError
from tutelage.core.form import Form
from tutelage.data.dataset import has_next_observations
from tutelage.nets.blueprint import Blueprint
from tutelage.parts.learner import discount_of
from tutelage.parts.rewarding import LearnedReward, RewardConditions, Rewards, RewardSetup, Term
from tutelage.run.entries import Entry
from tutelage.run.plan import field_names, make_part
from tutelage.run.resources import Resources
from tutelage.store.checkpoints import Checkpoint
from tutelage.system import files

ENV = "env"

FIXED = ("name", "inputs", "done_flag", "statistics", "activation", "initial_beta")
"""The settings that a trained reward cannot change, since its stored state depends on them."""


@dataclass(frozen=True)
class RewardSettings:
    weight: float = 1.0
    """The factor that the reward is multiplied by, before the rewards are added up."""


@dataclass(frozen=True)
class PlannedReward:
    term: Term
    entry: Entry
    recordings: Recordings | None
    saved_in: Path | None

    @property
    def needs(self) -> frozenset[Need]:
        needs: frozenset[Need] = frozenset() if self.recordings is None else self.term.part.needs
        return needs


class RewardBuilder:
    """All the rewards of a run. A reward reads the run's data, unless it has its own."""

    def __init__(
        self, settings: Settings, learner: Any, form: Form, resources: Resources, resumed: bool
    ) -> None:
        self._settings, self._resources, self._resumed = settings, resources, resumed
        self._from_rollouts = learner.spec.regime == "on-policy"
        self._stochastic, self._recurrent = learner.spec.explorer == "sample", form.is_recurrent
        given = dict(settings.rewards)
        if "name" in (of_env := given.pop(ENV, {})):
            raise InputError("'rewards.env' is a section. Set rewards.env.weight.")
        env_weight = fields.build(RewardSettings, of_env, "rewards.env.").weight
        self.planned = [self._plan(name, entry) for name, entry in given.items()]
        terms = tuple(planned.term for planned in self.planned)
        if not env_weight and not any(term.weight for term in terms):
            raise InputError("Every reward has the weight 0. Raise one under `rewards`.")
        self.rewards = Rewards(env_weight, terms, discount_of(learner))

    def written(self) -> dict[str, Any]:
        """The settings in full."""
        if not self._settings.rewards:
            return {}
        written = {ENV: {"weight": self.rewards.env_weight}}
        for planned in self.planned:
            saved = {} if planned.saved_in is None else {"from": planned.saved_in}
            common = {"weight": planned.term.weight, **saved}
            written[planned.term.name] = planned.entry.written(planned.term.part, common)
        return written

    def first_states(self, blueprint: Blueprint, datasets: Datasets) -> dict[str, Any]:
        states = {}
        for number, planned in enumerate(sorted(self.planned, key=lambda p: p.term.name)):
            term, rng = planned.term, np.random.default_rng([self._settings.seed, 7, number])
            if not isinstance(term.part, LearnedReward):
                rows = blank_rows(blueprint, 2)._replace(log_prob=None)
                jax.eval_shape(term.called, rows)  # To refuse it now if it cannot work.
            elif term.demos is not None:
                demos = datasets[term.demos]
                setup = RewardSetup(blueprint, rng, demos.host, demos.recordings.ending_rate)
                states[term.name] = term.part.init(setup)
            else:
                state = term.part.init(RewardSetup(blueprint, rng, None, 0.0))
                if planned.saved_in is not None and not self._resumed:
                    state = Checkpoint.reward(planned.saved_in, term.name, state)
                states[term.name] = state
        return states

    def _plan(self, name: str, given: Mapping[str, Any]) -> PlannedReward:
        if name in self._settings.losses:
            raise InputError(f"'{name}' names both a loss and a reward. Rename one.")
        saved_in = None if given.get("from") is None else files.as_path(given["from"]).absolute()
        if saved_in is not None and not self._resumed:
            stored = _stored_settings(saved_in, name)
            for key in (key for key in FIXED if given.get(key, stored.get(key)) != stored.get(key)):
                had = stored.get(key, "not set")
                raise InputError(f"rewards.{name}.{key} is {had} in {saved_in}. Leave it out.")
            given = stored | dict(given)
        entry = Entry.read("reward", name, given, ["weight", "from"])
        weight = fields.convert(entry.common.get("weight", 1.0), float, entry.prefix + "weight")
        part = make_part("reward", entry.found, entry.options, entry.prefix)
        learned = isinstance(part, LearnedReward)
        if not (learned or callable(part)):
            raise InputError(f"The reward '{name}' cannot be called. Give a function of a batch.")
        if not learned or saved_in is not None:
            if entry.data is not None:
                raise InputError(f"The reward '{name}' does not learn. Leave its data out.")
            return PlannedReward(Term(name, part, weight, None), entry, None, saved_in)

        if part.needs is None:
            if entry.data is not None:
                raise InputError(f"The reward '{name}' reads no demonstrations. Leave them out.")
            return PlannedReward(Term(name, part, weight, None, learns=True), entry, None, None)

        resources = self._resources
        recordings = (
            resources.recordings if entry.data is None else resources.recordings_of(entry.data)
        )
        if recordings is None:
            raise InputError(
                f"The reward '{name}' learns from demonstrations. Give them with --data, or with "
                f"--set {entry.prefix}data=PATH."
            )
        part = part.settled(
            RewardConditions(
                recordings.has_actions,
                has_next_observations(recordings.dataset),
                self._from_rollouts,
                self._stochastic,
                self._recurrent,
            )
        )
        term = Term(name, part, weight, entry.table, learns=True)
        return PlannedReward(term, entry, recordings, None)


def _stored_settings(run: Path, name: str) -> dict[str, Any]:
    """The settings with which another run learned a reward. Only built-in kinds are read."""
    Checkpoint.find(run)
    stored = read_config(run / CONFIG).get("rewards", {})
    learned = [
        key for key, entry in stored.items() if registry.is_ours("reward", entry.get("name"))
    ]
    if name not in learned:
        remedy = f"Use rewards.{learned[0]}.from." if learned else "Train one with --algo airl."
        raise InputError(f"{run} has learned no reward named '{name}'. {remedy}")
    keys = ["name", *field_names(registry.resolve("reward", stored[name]["name"]))]
    return {key: value for key, value in stored[name].items() if key in keys}
