"""Laying out the recordings that a stage reads, each with the columns that its readers need."""

import functools
from collections.abc import Collection
from dataclasses import replace

from tutelage.buffers.datasets import OWN, Datasets
from tutelage.buffers.demonstrations import Demonstrations
from tutelage.buffers.recordings import Recordings
from tutelage.core.batch import Need
from tutelage.data.dataset import ActionUnits
from tutelage.data.table import Selection
from tutelage.losses.cloning import Cloning
from tutelage.parts.learner import discount_of, reward_units_of
from tutelage.run import action_units, cameras, task
from tutelage.run.losses import PlannedLoss
from tutelage.run.resolving import Resolved
from tutelage.run.resources import Resources
from tutelage.run.rewards import PlannedReward


class DatasetBuilder:
    """With `alone`, the stage is the run's only one, and so may hold episodes out."""

    def __init__(self, resolved: Resolved, resources: Resources, alone: bool) -> None:
        self.datasets = Datasets()
        self._layouts: dict[str, functools.partial[Demonstrations]] = {}
        self._resolved, self._resources, self._alone = resolved, resources, alone
        settings, learner, blueprint, earlier, _ = resolved
        self.features = cameras.features(settings, learner.spec, blueprint, earlier)

    def add_for_learner(self, rewards: list[PlannedReward]) -> None:
        """The run's own data, and that of each reward which has its own."""
        spec = self._resolved.learner.spec
        needs = spec.needs
        for planned in rewards:
            if planned.term.demos == OWN:
                needs |= planned.needs
            elif planned.recordings is not None:
                units = planned.entry.action_units
                self._add(planned.term.name, planned.recordings, units, planned.needs)
        if self._resolved.replays_data and not spec.takes_labels:
            needs |= {"reward", "next_obs"}
        if (own := self._resources.recordings) is not None:
            self._add(OWN, own, None, needs)

    def add_for_loss(self, planned: PlannedLoss) -> None:
        if (entry := planned.entry).data is not None:
            recordings = self._resources.recordings_of(entry.data)
            self._add(planned.loss.name, recordings, entry.action_units, frozenset())
        if isinstance(planned.loss.part, Cloning) and entry.table in self.datasets:
            self.datasets[entry.table].recordings.require_actions("The cloning loss")
            planned.loss.part.check(self._resolved.blueprint.actions)

    def widen(self, name: str, columns: Collection[Need]) -> None:
        """Lay some recordings out again, if they lack columns that a loss turns out to read."""
        lay_out = self._layouts[name]
        had = lay_out.keywords["selection"]
        needs = had.needs | self.datasets[name].available(columns)
        if needs != had.needs:
            self.datasets[name] = lay_out(selection=replace(had, needs=needs))

    def _add(
        self, name: str, recordings: Recordings, units: ActionUnits | None, needs: frozenset[Need]
    ) -> None:
        settings, learner, blueprint, _, resumed = self._resolved
        codec, env, display = blueprint.actions, self._resources.eval_env, self._resources.display
        if name != OWN:  # The run's own data was fitted when the spaces were chosen.
            task.fit_to(recordings, blueprint)
        recordings.take_observed_masks(blueprint.observations, codec)
        dataset, units = recordings.dataset, units or settings.action_units
        for warning in dataset.warnings:
            display.warn(warning)
        declared = dataset.action_space if env is None else env.actions.space
        guessed = codec.space != declared and not (settings.action_bounds or settings.init)
        if units is None and not (resumed or guessed) and (name != OWN or not env):
            section = "rewards" if name in settings.rewards else "losses"
            setting = "--action-units " if name == OWN else f"--set {section}.{name}.action_units="
            units = action_units.settle(dataset, codec, None, display, setting)
        normalized = task.check_units(units, dataset, codec, display, env)
        thin = recordings.settings.thin
        # A recurrent policy can count the steps, so for it a wait may be a part of the task.
        clones = learner.spec.regime == "cloning" and not blueprint.form.is_recurrent
        selection = Selection(
            needs,
            thin,
            discount_of(learner),
            reward_units_of(learner),
            skip_idle=clones and recordings.settings.skip_idle,
        )
        hold_out = name == OWN and self._alone and not (self._resolved.is_online or needs)
        count = settings.data.held_episodes
        if learner.spec.draws_chunks and env is not None and settings.evaluation.every != 0:
            # It does not stop early, and the environment judges it better than held-out steps.
            hold_out &= bool(count) or settings.data.held_out is not None
        if self.features is not None:
            display.note(
                "The encoder is frozen, so each frame is encoded once. That takes a while."
            )
        self._layouts[name] = functools.partial(
            Demonstrations,
            recordings,
            blueprint,
            normalized,
            selection=selection,
            hold_out=hold_out,
            bounds_guessed=guessed and not normalized,
            features=self.features,
            held_episodes=count,
        )
        self.datasets[name] = self._layouts[name]()
        display.note(self.datasets[name].summary())
