"""Putting a stage's parts together. Whatever can be refused is refused here, before any writing."""

import dataclasses
from typing import Any

import numpy as np

from tutelage.buffers.demonstrations import OWN, Datasets, Demonstrations, Recordings
from tutelage.config.settings import Settings
from tutelage.core import registry
from tutelage.core.batch import Need
from tutelage.core.errors import InputError
from tutelage.data.dataset import ActionUnits, Dataset
from tutelage.data.table import Selection
from tutelage.losses.cloning import Cloning
from tutelage.maths.reward_units import RewardUnits
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.critics import Critics
from tutelage.nets.normalizer import Statistics
from tutelage.nets.trained import Trained
from tutelage.parts.interfaces import Offline, OffPolicy, reward_units_of
from tutelage.parts.setup import Setup
from tutelage.parts.updater import Updater
from tutelage.run import action_units, online_parts, plan, task
from tutelage.run.losses import PlannedLoss, plan_loss, tables_read
from tutelage.run.resources import Resources
from tutelage.run.rewards import RewardBuilder
from tutelage.run.stages import Handover
from tutelage.store.checkpoints import Checkpoint
from tutelage.store.experience import Experience
from tutelage.system import files
from tutelage.training import health
from tutelage.training.evaluations import Evaluations
from tutelage.training.loop import Driver, Place, Stage
from tutelage.training.offline import OfflineDriver


class Assembly:
    """Makes a `stage` that is ready to train, and fills in the settings that it decides."""

    def __init__(
        self,
        settings: Settings,
        resources: Resources,
        place: Place,
        start: Checkpoint | Handover | None,
    ) -> None:
        """`start` is the checkpoint that is resumed, or what the stage before has left."""
        self.settings, self.display, self._resources = settings, resources.display, resources
        self._place, self.eval_env, self.datasets = place, resources.eval_env, Datasets()
        self._handed = start if isinstance(start, Handover) else None
        self._resumed = isinstance(start, Checkpoint)
        resumed, name = isinstance(start, Checkpoint), registry.name_of(settings.algo)

        self._earlier = self._earlier_policy(start)
        self._start = self._earlier and self._earlier.networks.actor
        learner = plan.make_learner(self.settings, self._start)
        self._own, self._playing = resources.recordings, plan.plays(learner)
        self._replays_data = isinstance(learner, OffPolicy) and learner.demo_share != 0
        if isinstance(learner, Offline) and self.dataset is not None:
            learner = plan.with_reward_scale(learner, self.dataset, name)
        if isinstance(learner, Offline) and self._own is not None:
            task.check_ends(self._own, self.eval_env, name)
        self._blueprint = self._choose_blueprint()
        plan.check_form(learner, self._blueprint, self.dataset, name)
        self._learner = learner = plan.suited(learner, self.settings, self._blueprint)
        self._images = self._blueprint.observations.has_images

        self._reward_builder = RewardBuilder(self.settings, learner, resources, resumed)
        self._shelve_for_learner_and_rewards()
        self._losses = [self._join(key, entry) for key, entry in self.settings.losses.items()]
        state = self._first_state()
        self._settle(
            policy=dataclasses.asdict(self._blueprint.form),
            learner=plan.settings_of(learner, settings.algo, settings.learner),
            losses={planned.loss.name: planned.settings for planned in self._losses},
            rewards=self._reward_builder.written(),
        )
        driver, experience = self._make_driver(state, self._first_statistics())
        evaluations = (
            None if resources.evaluator is None else Evaluations(resources.evaluator, self.settings)
        )
        watches = health.watches(self.settings, learner, self.dataset)
        self.stage = Stage(
            self.settings, place, driver, evaluations, self.datasets, experience, watches
        )

    def handover(self) -> Handover:
        """Labels are not what was played, so they stay out of the next stage's replay."""
        driver = self.stage.driver
        replays = isinstance(self._learner, OffPolicy) and not self.settings.expert
        trained, replay = driver.trained(), driver.state["replay"] if replays else None
        units = trained.reward_units if self._measures_rewards else self._reward_units
        return Handover(trained, replay, units, self._measures_rewards)

    @property
    def _measures_rewards(self) -> bool:
        return self._playing and not self.settings.rewards

    @property
    def _reward_units(self) -> RewardUnits:
        units = reward_units_of(self._learner)
        return units._replace(scale=units.scale * self._reward_builder.rewards.env_weight)

    @property
    def _handed_critics(self) -> Critics | None:
        """Those of the stage before, if they have learned in the units of this one."""
        if (handed := self._handed) is None:
            return None
        both_measure = handed.units_measured and self._measures_rewards
        alike = both_measure or handed.reward_units == self._reward_units
        return handed.trained.networks.critics if alike else None

    @property
    def dataset(self) -> Dataset | None:
        return None if self._own is None else self._own.dataset

    def _settle(self, **values: Any) -> None:
        self.settings = dataclasses.replace(self.settings, **values)

    def _earlier_policy(self, start: Checkpoint | Handover | None) -> Trained | None:
        """The policy that is resumed or handed over, or the one that `init` names."""
        trunk = self.settings.trunk
        if isinstance(start, Handover):
            self._settle(
                trunk=dataclasses.replace(
                    trunk, options=dict(start.trained.blueprint.trunk_options)
                )
            )
            return start.trained
        if start is not None:
            return start.policy(trunk.name)
        if self.settings.init is None:
            return None
        init = files.as_path(self.settings.init)
        earlier = Checkpoint.find(init).policy(trunk.name)
        options = dict(earlier.blueprint.trunk_options)
        if trunk.options and trunk.options != options:
            raise InputError(f"The trunk of {init} has the options {options}. Leave yours out.")
        self._settle(init=init.absolute(), trunk=dataclasses.replace(trunk, options=options))
        return earlier

    def _choose_blueprint(self) -> Blueprint:
        settings, stepper, display = self.settings, self.eval_env, self.display
        if self._own is not None and (self._replays_data or not self._playing):
            self._own.require_actions(registry.name_of(settings.algo))
        if self._earlier is None:
            return task.choose_blueprint(settings, self._own, stepper, display)
        earlier = self._earlier.blueprint
        if self._own is not None:
            task.fit_to(self._own, earlier)
        return task.adopt_blueprint(settings, earlier, stepper, self._playing, display)

    def _shelve_for_learner_and_rewards(self) -> None:
        needs: frozenset[Need] = getattr(self._learner, "needs", frozenset())
        for planned in self._reward_builder.planned:
            if planned.term.demos == OWN:
                needs |= planned.needs
            elif planned.recordings is not None:
                units = planned.entry.action_units
                self._shelve(planned.term.name, planned.recordings, units, planned.needs)
        if self._replays_data and not self.settings.expert:
            needs |= {"reward", "next_obs"}
        if self._own is not None:
            self._shelve(OWN, self._own, None, needs)

    def _shelve(
        self, name: str, recordings: Recordings, units: ActionUnits | None, needs: frozenset[Need]
    ) -> None:
        blueprint, codec, display = self._blueprint, self._blueprint.actions, self.display
        if name != OWN:  # The run's own data was fitted when the spaces were chosen.
            task.fit_to(recordings, blueprint)
        recordings.take_observed_masks(blueprint.observations, codec)
        dataset, units = recordings.dataset, units or self.settings.action_units
        for warning in dataset.warnings:
            display.warn(warning)
        declared = dataset.action_space if self.eval_env is None else self.eval_env.actions.space
        guessed = codec.space != declared and not (
            self.settings.action_bounds or self.settings.init
        )
        if units is None and not (self._resumed or guessed) and (name != OWN or not self.eval_env):
            setting = "--action-units " if name == OWN else f"--set {self._key_of(name)}="
            units = action_units.settle(dataset, codec, None, display, setting)
        normalized = task.check_units(units, dataset, codec, display, self.eval_env)
        discount = getattr(self._learner, "discount", 1.0)
        scale = reward_units_of(self._learner)
        selection = Selection(needs, recordings.settings.thin, discount, scale, blueprint.form)
        hold_out = name == OWN and self._place.of == 1 and not (self._playing or needs)
        self.datasets[name] = Demonstrations(
            recordings, blueprint, normalized, selection, hold_out, guessed and not normalized
        )
        self.display.note(self.datasets[name].summary())

    def _key_of(self, table: str) -> str:
        return f"{'rewards' if table in self.settings.rewards else 'losses'}.{table}.action_units"

    def _join(self, name: str, given: dict[str, Any]) -> PlannedLoss:
        planned = plan_loss(name, given, self._images)
        if (entry := planned.entry).data is not None:
            recordings = self._resources.recordings_of(entry.data)
            self._shelve(name, recordings, entry.action_units, frozenset())
        if isinstance(planned.loss.part, Cloning) and entry.table in self.datasets:
            self.datasets[entry.table].recordings.require_actions("The cloning loss")
        return planned

    def _setup(self) -> Setup:
        losses = tuple(planned.loss for planned in self._losses)
        rng = np.random.default_rng([self.settings.seed, 0])
        return Setup(self._blueprint, rng, losses, self._start, self._handed_critics)

    def _first_state(self) -> Any:
        """Data that is given is never ignored: if nothing reads it, a cloning loss does."""
        setup, tables = self._setup(), self.datasets.tables(0)
        state = self._learner.init(setup)
        read = tables_read(self._learner, state, setup.losses, self._blueprint, tables)
        unread = tables.keys() - read - {term.demos for term in self._reward_builder.rewards.terms}
        for name in unread - {OWN}:
            raise InputError(f"The loss '{name}' never reads its `demos`. Leave its data out.")
        if not (unread and self._playing) or self._replays_data or self._place.number > 1:
            return state
        if "cloning" in self.settings.losses:
            raise InputError("No loss reads the data of --data. Leave it out.")
        self.display.note("The data joins as a cloning loss; see the settings losses.cloning.*.")
        self._losses.append(self._join("cloning", {}))
        return self._first_state()

    def _first_statistics(self) -> Statistics:
        fresh = self._earlier is None
        kind = self.settings.statistics or ("running" if self._playing and fresh else "fixed")
        self._settle(statistics=kind)
        if self._earlier is not None:
            if kind == "none" and any(self._earlier.statistics.moments):
                raise InputError("The earlier policy needs its statistics. Leave `statistics` out.")
            return self._earlier.statistics
        weighed = {planned.loss.demos for planned in self._losses if planned.loss.joining.weight}
        weighed |= {term.demos or "" for term in self._reward_builder.rewards.terms if term.weight}
        used = self.datasets.keys() & (
            weighed if self._playing and not self._replays_data else weighed | {OWN}
        )
        if kind == "fixed" and not used:
            raise InputError("statistics=fixed takes them from --data or --init. Give one.")
        statistics = Statistics.empty(self._blueprint.inputs, off=kind == "none")
        for name in sorted(used):
            statistics = statistics.add(self.datasets[name].host.obs)
        if kind == "none" or not used:
            return statistics
        shown = self.datasets[OWN if OWN in used else min(used)].recordings.dataset
        return task.without_jitter(statistics, shown, self._blueprint, self.display)

    def _make_driver(self, state: Any, statistics: Statistics) -> tuple[Driver, Experience | None]:
        learner, blueprint, datasets = self._learner, self._blueprint, self.datasets
        steps = self.settings.steps or plan.ENV_STEPS
        if not (self._playing or self.settings.steps):
            steps = plan.default_updates(datasets[OWN].all_rows, learner.batch_size, self._images)
        self.settings = settings = plan.with_schedule(self.settings, steps, learner)
        paid = self._reward_builder.rewards, self._reward_builder.first_states(blueprint, datasets)
        looped = not self._images or blueprint.trunk is None
        updater = Updater(learner, state, self._setup().losses, steps, looped, *paid)
        if not self._playing:
            return OfflineDriver(
                learner, updater, blueprint, statistics, datasets, settings.seed
            ), None
        origins = online_parts.Origins(
            self._place.env_steps,
            self._handed and self._handed.replay,
            from_scratch=self._place.number == 1 and settings.init is None,
            reward_units=self._handed.reward_units
            if self._handed and self._handed_critics
            else None,
        )
        driver, experience, self.settings = online_parts.assemble(
            settings, updater, blueprint, statistics, datasets, self._resources, origins
        )
        return driver, experience
