"""The expert who labels the states that a DAgger policy visits."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool

from tutelage.core import registry, tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action
from tutelage.core.errors import InputError
from tutelage.core.fields import Natural
from tutelage.envs.controllers import Asked
from tutelage.envs.stepper import Stepper
from tutelage.envs.views import View
from tutelage.judge.greedy import check_fits_env
from tutelage.nets.acting import Greedy
from tutelage.nets.step import Previous
from tutelage.nets.trained import Trained
from tutelage.store.checkpoints import Checkpoint
from tutelage.system import files


@dataclass(frozen=True)
class ExpertSettings:
    name: Any = None
    """The expert to ask: a function of the observation, its module:function, a Policy or a run."""
    mode: Literal["label", "correct"] = "label"
    """How the expert is used. With `label` it labels every state. With `correct` it may answer
    None, and wherever it does answer, its action is taken."""
    lead_steps: Natural = 0
    """Over how many steps the chance that the expert's action is taken falls from 1 to 0, in the
    mode `label`."""


def is_run(expert: Any) -> bool:
    if isinstance(expert, str):
        return Path(expert).is_dir() or not registry.is_import_path(expert)
    return isinstance(expert, os.PathLike)


class Expert:
    def __init__(
        self, settings: ExpertSettings, stepper: Stepper, envs: int, codec: ActionCodec, trunk: Any
    ) -> None:
        self._settings, self._codec, self._envs = settings, codec, envs
        self._trained: Trained | None = None
        if not is_run(settings.name):
            self._asked = Asked(settings.name, stepper.actions, "expert")
            if self._asked.remembers and envs > 1:
                raise InputError(
                    f"The expert {self._asked.name} has a `reset`, so it can follow only one "
                    "episode at a time. Set envs=1, in an environment of one agent."
                )
        elif settings.mode == "correct":
            raise InputError(
                "A run's policy gives an action in every state, so it cannot correct only some. "
                "Set expert.mode=label."
            )
        else:
            found = Checkpoint.find(files.as_path(settings.name))
            trained = found.policy(trunk if found.has_own_trunk else None)
            if trained.blueprint.form.chunk > 1:
                raise InputError(
                    f"The expert {settings.name} plans several actions at once, so it cannot "
                    "answer each state that another policy comes to. Use one with policy.chunk=1."
                )
            check_fits_env(trained.blueprint, stepper)
            self._trained = trained

    @cached_property
    def _policy(self) -> Greedy | None:
        """Made when it is first asked, which may be on a worker."""
        return self._trained and Greedy.of(self._trained)

    def advise(
        self,
        view: View,
        fresh: Bool[np.ndarray, " envs"],
        proposed: Action,
        previous: Previous,
        steps: int,
        rng: np.random.Generator,
    ) -> tuple[Action, Bool[np.ndarray, " envs"], Bool[np.ndarray, " envs"]]:
        """Its actions, where it gave one, and where that one is to be taken."""
        given = np.ones(self._envs, bool) if view.deciding is None else view.deciding.copy()
        if self._policy is not None and self._trained is not None:
            self._policy.begin(fresh, steps + np.arange(self._envs))
            its = self._trained.blueprint
            told = None
            if its.form.follows_actions:  # In its own units.
                applied = its.actions.encode(self._codec.decode(previous.action))
                told = previous._replace(action=applied)
            actions = self._policy(view.obs, view.mask, view.deciding, told)
        else:
            actions = self._ask(view, fresh, self._codec.decode(proposed), given)
        labels = self._codec.encode(actions)
        if view.mask is not None:
            chosen = np.take_along_axis(view.mask, labels.discrete + self._codec.offsets, axis=1)
            if not chosen[given].all():
                raise InputError(
                    f"The expert {registry.name_of(self._settings.name)} chose an action that the "
                    "mask forbids. Give it a parameter `action_mask`, and obey that mask."
                )
        if self._settings.mode == "correct":
            return labels, given, given
        leads = rng.random(self._envs) * self._settings.lead_steps > steps
        return labels, given, leads

    def _ask(self, view: View, fresh: np.ndarray, proposed: Any, given: np.ndarray) -> Any:
        if fresh.any():
            self._asked.reset()
        rows, optional = [], self._settings.mode == "correct"
        for env in range(self._envs):
            own = tree.take(proposed, env)
            answer = self._asked(view.row(env), own, optional) if given[env] else None
            given[env] = answer is not None
            rows.append(tree.take(proposed, [env]) if answer is None else answer)
        return tree.concatenate(rows)
