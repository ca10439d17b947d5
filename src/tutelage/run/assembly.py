"""Building a stage's parts from its resolved settings. Nothing is written until that has worked."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from tutelage.buffers.datasets import OWN
from tutelage.config.settings import Settings
from tutelage.core import registry
from tutelage.core.batch import Batch
from tutelage.core.errors import InputError
from tutelage.losses.cloning import Cloning
from tutelage.maths.reward_units import RewardUnits
from tutelage.nets.normalizer import Normalizer, Statistics
from tutelage.parts.closed_loop import Plant
from tutelage.parts.contract import Checked
from tutelage.parts.learner import reward_units_of
from tutelage.parts.setup import Setup
from tutelage.parts.updater import Updater
from tutelage.run import cameras, online_parts, online_settings, plan, task
from tutelage.run.datasets import DatasetBuilder
from tutelage.run.handover import Handover
from tutelage.run.losses import PlannedLoss, plan_loss
from tutelage.run.rehearsal import Reads, Rehearsal
from tutelage.run.resolving import resolve
from tutelage.run.resources import Resources
from tutelage.run.rewards import RewardBuilder
from tutelage.store import names
from tutelage.store.checkpoints import Checkpoint
from tutelage.store.experience import Experience
from tutelage.training import health
from tutelage.training.evaluations import Evaluations
from tutelage.training.offline import OfflineDriver
from tutelage.training.stage import Driver, Place, Stage
from tutelage.training.tuning import Tuning

SAMPLE, SAMPLE_OF_IMAGES = 8192, 512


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
        self._resolved = resolved = resolve(settings, resources, start)
        self.settings, self._learner, self._blueprint, self.earlier, _ = resolved
        self._resources, self._display, self._place = resources, resources.display, place
        self._handed = start if isinstance(start, Handover) else None
        self._online, self._images = resolved.is_online, self._blueprint.observations.has_images

        self._reward_builder = RewardBuilder(
            self.settings, self._learner, self._blueprint.form, resources, resolved.resumed
        )
        self._dataset_builder = DatasetBuilder(resolved, resources, alone=place.of == 1)
        self._dataset_builder.add_for_learner(self._reward_builder.planned)
        self.datasets = self._dataset_builder.datasets
        self._losses = [self._add_loss(*entry) for entry in self.settings.losses.items()]
        self._handed_critics = self._handed and self._handed.critics_for(
            self._reward_units, self._measures_rewards
        )
        self._critics_go_on = self._handed_critics is not None
        state = self._continued(self._first_state())
        self._settle(
            losses={planned.loss.name: planned.settings for planned in self._losses},
            rewards=self._reward_builder.written(),
        )
        driver, experience = self._make_driver(state, self._first_statistics)
        evaluations = (
            None if resources.evaluator is None else Evaluations(resources.evaluator, self.settings)
        )
        own = resources.recordings
        watches = health.watches(self.settings, self._learner, None if own is None else own.dataset)
        tuning = Tuning.of(resources.evaluator, self.settings, self._blueprint.form)
        self.stage = Stage(
            self.settings, place, driver, evaluations, self.datasets, experience, watches, tuning,
            resources.curriculum,
        )  # fmt: skip

    def handover(self) -> Handover:
        """Labels are not the actions taken, so they stay out of the next stage's replay."""
        driver = self.stage.driver
        replays = self._learner.spec.regime == "off-policy" and not self._learner.spec.takes_labels
        trained, replay = driver.trained(), driver.state["replay"] if replays else None
        trained = self.stage.tuning.applied(trained) if self.stage.tuning else trained
        units = trained.reward_units if self._measures_rewards else self._reward_units
        state = driver.state["learner"] if self.settings.offline else None
        return Handover(trained, replay, units, self._measures_rewards, self._learner, state)

    @property
    def _measures_rewards(self) -> bool:
        return plan.measures_rewards(self.settings, self._learner)

    @property
    def _reward_units(self) -> RewardUnits:
        units = reward_units_of(self._learner)
        return units._replace(scale=units.scale * self._reward_builder.rewards.env_weight)

    def _settle(self, **values: Any) -> None:
        self.settings = dataclasses.replace(self.settings, **values)

    def _add_loss(self, name: str, given: dict[str, Any]) -> PlannedLoss:
        planned = plan_loss(name, given, self._images)
        self._dataset_builder.add_for_loss(planned)
        return planned

    def _setup(self) -> Setup:
        losses = tuple(planned.loss for planned in self._losses)
        rng = np.random.default_rng([self.settings.seed, 0])
        start = self.earlier and self.earlier.networks.actor
        sample = self._sample if OWN in self.datasets else None
        return Setup(self._blueprint, rng, losses, start, self._handed_critics, sample)

    def _sample(self) -> tuple[Batch, Normalizer]:
        steps = self.datasets[OWN].spread(SAMPLE_OF_IMAGES if self._images else SAMPLE)
        return steps, self._first_statistics.normalizer()

    def _first_state(self) -> Any:
        """Data that is given is never ignored: if nothing reads it, a cloning loss does."""
        setup, checked = self._setup(), Checked(self._learner, names.named)
        state = checked.init(setup)
        read, columns = self._reads(checked, state, setup)
        widened = {loss.demos for loss in setup.losses if not isinstance(loss.part, Cloning)} & read
        widened |= set() if self._online else {OWN}
        for name in widened & self.datasets.keys():
            self._dataset_builder.widen(name, columns)
        rewarded = {term.demos for term in self._reward_builder.rewards.terms}
        unread = self.datasets.keys() - read - rewarded
        for name in unread - {OWN}:
            raise InputError(f"The loss '{name}' never reads its `demos`. Leave its data out.")
        if not (unread and self._online) or self._resolved.replays_data or self._place.number > 1:
            return state
        if self._learner.spec.picks:
            self._display.warn(
                "The data is not used, since the flow policy is frozen and the critics learn only "
                "from collected steps. If it has rewards, set learner.demo_share above 0."
            )
            return state
        if "cloning" in self.settings.losses:
            raise InputError("No loss reads the data of --data. Leave it out.")
        self._display.note(
            "The data is used in a cloning loss, with the settings losses.cloning.*."
        )
        self._losses.append(self._add_loss("cloning", {}))
        return self._first_state()

    def _reads(self, checked: Checked, state: Any, setup: Setup) -> Reads:
        """Tracing takes time, so it is skipped where the learner and losses are built in."""
        losses = () if self._learner.spec.picks else setup.losses  # They are refused later.
        known = all(
            isinstance(loss.part, Cloning) and loss.demos in self.datasets for loss in losses
        )
        if known and registry.is_ours("learner", self.settings.algo):
            return Reads({loss.demos for loss in setup.losses})
        return Rehearsal(checked, state, setup, self.datasets, self._plant).reads()

    def _continued(self, state: Any) -> Any:
        """A learner that has trained offline goes on online with its whole state."""
        handed = self._handed
        if handed is None or not handed.is_offline_form_of(self._learner):
            return state
        if why := handed.mismatch(self._learner, state, self._setup(), self._measures_rewards):
            self._display.warn(
                f"Stage {self._place.number} cannot go on from the whole state of the one before, "
                f"since {why}. It starts from that stage's policy."
            )
            return state
        self._critics_go_on = True
        return handed.in_place_of(state)

    @cached_property
    def _plant(self) -> Plant | None:
        if self._learner.spec.regime != "model":
            return None
        return Plant.of(self._resources.plant_model().training, self._blueprint)

    @cached_property
    def _first_statistics(self) -> Statistics:
        fresh = self.earlier is None
        kind = self.settings.statistics or ("running" if self._online and fresh else "fixed")
        self._settle(statistics=kind)
        if self.earlier is not None:
            if kind == "none" and any(self.earlier.statistics.moments):
                raise InputError(
                    "The earlier policy was trained on standardised observations, so it cannot "
                    "run with statistics=none. Leave `statistics` out."
                )
            return self.earlier.statistics
        weighed = {planned.loss.demos for planned in self._losses if planned.loss.joining.weight}
        weighed |= {term.demos or "" for term in self._reward_builder.rewards.terms if term.weight}
        used = self.datasets.keys() & (
            weighed if self._online and not self._resolved.replays_data else weighed | {OWN}
        )
        if kind == "fixed" and not used:
            raise InputError(
                "statistics=fixed needs observation statistics to start from. Give --data or "
                "--init, or set statistics=running."
            )
        statistics = Statistics.empty(self._blueprint.inputs, off=kind == "none")
        for name in sorted(used):
            statistics = statistics.add_blocks(self.datasets[name].frames())
        if kind == "none" or not used:
            return statistics
        shown = self.datasets[OWN if OWN in used else min(used)].recordings.dataset
        return task.without_jitter(statistics, shown, self._blueprint, self._display)

    def _make_driver(self, state: Any, statistics: Statistics) -> tuple[Driver, Experience | None]:
        learner, blueprint, datasets = self._learner, self._blueprint, self.datasets
        clones, own = learner.spec.regime == "cloning", self._resources.recordings
        augment = cameras.augmentation(self.settings, clones, blueprint.observations, own)
        if self.settings.augment is None:
            cameras.announce(augment, self._display)
        steps = self.settings.steps or plan.ENV_STEPS
        if not (self._online or self.settings.steps):
            steps = learner.spec.updates or plan.default_updates(
                datasets[OWN].all_rows,
                learner.batch_size,
                self._images,
                blueprint.form,
                bool(augment),
            )
        self.settings = settings = plan.with_schedule(self.settings, steps, learner.spec)
        rewards = (
            self._reward_builder.rewards,
            self._reward_builder.first_states(blueprint, datasets),
        )
        looped = not (self._images and blueprint.trunk is not None)
        updater = Updater(learner, state, self._setup().losses, steps, looped, *rewards, augment)
        if not self._online:
            parts = learner, updater, blueprint, statistics, datasets
            return OfflineDriver(*parts, settings.seed, self._plant), None
        handed = self._handed
        origins = online_parts.Origins(
            self._place.env_steps,
            handed and handed.replay,
            from_scratch=self._place.number == 1 and settings.init is None,
            reward_units=handed.reward_units if handed and self._critics_go_on else None,
        )
        online = online_settings.resolve(
            settings, learner, blueprint, self._resources, datasets, origins.from_scratch
        )
        self.settings = online.settings
        return online_parts.assemble(
            online, updater, blueprint, statistics, datasets, self._resources, origins
        )
