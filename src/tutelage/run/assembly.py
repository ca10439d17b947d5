"""Putting a run's parts together. Whatever can be refused is refused here, before any writing."""

import dataclasses
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from tutelage.core import files, registry
from tutelage.core.batch import Batch
from tutelage.core.errors import InputError
from tutelage.data.dataset import ActionUnits, Dataset
from tutelage.data.fit import check_fit
from tutelage.envs.stepper import Stepper
from tutelage.losses.cloning import Cloning
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.nets.policy import Trained
from tutelage.parts.interfaces import FromReplay, FromRollouts, Learner
from tutelage.parts.setup import Setup
from tutelage.run import plan, task
from tutelage.run.behaviour import Behaviour
from tutelage.run.checkpoints import Checkpoint
from tutelage.run.collector import Collector, blank_rows
from tutelage.run.demonstrations import OWN, Demonstrations, Library, Recordings
from tutelage.run.display import Display
from tutelage.run.experience import Experience
from tutelage.run.feeds import ReplayFeed, RolloutFeed
from tutelage.run.joining import PlannedLoss, plan_loss, rehearse
from tutelage.run.loop import Driver
from tutelage.run.offline import OfflineDriver
from tutelage.run.online import OnlineDriver
from tutelage.run.replay import Replay, default_capacity
from tutelage.run.settings import Settings
from tutelage.run.ticker import Ticker


@dataclass
class Assembly:
    """Built in the order of `build`. Each stage fills in the settings that it decides."""

    settings: Settings
    display: Display
    stack: ExitStack
    resumed: Checkpoint | None = None
    judged_in: Stepper | None = None
    dataset: Dataset | None = None
    experience: Experience | None = None

    def build(self) -> Driver:
        settings = self.settings
        if settings.env.id is not None:
            self.judged_in = self.stack.enter_context(
                Stepper(settings.env, settings.evaluation.copies)
            )
        self._settle(algo=plan.choose_algo(settings, self.judged_in, self.display))
        self._settle(out=settings.out or files.unused(registry.name_of(self.settings.algo)))
        earlier = self._earlier_policy()
        learner = plan.make_learner(self.settings, earlier and earlier.networks.actor)
        self._settle(learner=plan.settings_of(learner, self.settings.algo, settings.learner))

        playing, self.library = plan.plays(learner), Library()
        own = Recordings(settings.data, settings.seed) if settings.data.sources else None
        self.dataset = own and own.dataset
        if earlier is None:
            blueprint = task.choose_blueprint(
                self.settings, self.dataset, self.judged_in, self.display
            )
        else:
            blueprint = task.adopt_blueprint(
                self.settings, earlier.blueprint, self.judged_in, playing, self.display
            )
        if own is not None:
            self._shelve(OWN, own, settings.action_units, blueprint, hold_out=not playing)

        images = plan.has_images(blueprint)
        losses = [plan_loss(name, entry, images) for name, entry in settings.losses.items()]
        for planned in losses:
            if planned.data is not None:
                recordings, units = Recordings(planned.data, settings.seed), planned.action_units
                self._shelve(
                    planned.loss.name, recordings, units or settings.action_units, blueprint
                )
        state, losses = self._first_state(learner, losses, blueprint, earlier)
        self._settle(losses={planned.loss.name: planned.settings for planned in losses})
        statistics = self._first_statistics(learner, losses, blueprint, earlier)

        steps = settings.steps or (
            plan.ENV_STEPS
            if playing
            else plan.default_updates(self.library[OWN].rows, learner.batch_size, images)
        )
        self.settings = plan.with_schedule(self.settings, steps, playing)
        ticker = Ticker(learner, state, tuple(p.loss for p in losses), steps, looped=not images)
        if playing:
            return self._online(learner, ticker, blueprint, statistics, steps)
        return OfflineDriver(learner, ticker, blueprint, statistics, self.library, settings.seed)

    def _settle(self, **values: Any) -> None:
        self.settings = dataclasses.replace(self.settings, **values)

    def _earlier_policy(self) -> Trained | None:
        """The policy that is resumed, or the one that `init` names."""
        init, trunk = self.settings.init, self.settings.trunk
        if self.resumed is not None:
            return self.resumed.policy(trunk.name)
        if init is None:
            return None
        earlier = Checkpoint.find(files.as_path(init)).policy(trunk.name)
        options = dict(earlier.blueprint.trunk_options)
        if trunk.options and trunk.options != options:
            raise InputError(f"The trunk of {init} has the options {options}. Leave yours out.")
        self._settle(
            init=files.as_path(init).absolute(), trunk=dataclasses.replace(trunk, options=options)
        )
        return earlier

    def _shelve(
        self,
        name: str,
        recordings: Recordings,
        units: ActionUnits | None,
        blueprint: Blueprint,
        hold_out: bool = False,
    ) -> None:
        dataset = recordings.dataset
        for warning in dataset.warnings:
            self.display.warn(warning)
        check_fit(dataset, blueprint.observations, blueprint.actions, "the policy")
        normalized = task.check_units(units, dataset, blueprint.actions, self.display)
        self.library[name] = Demonstrations(recordings, blueprint, normalized, hold_out)
        self.display.note(self.library[name].summary())

    def _first_state(
        self,
        learner: Learner[Any],
        losses: list[PlannedLoss],
        blueprint: Blueprint,
        earlier: Trained | None,
    ) -> tuple[Any, list[PlannedLoss]]:
        """Data that is given is never ignored: if no loss reads it, cloning joins them."""
        joined, rng = tuple(p.loss for p in losses), np.random.default_rng([self.settings.seed, 0])
        state = learner.init(Setup(blueprint, rng, joined, earlier and earlier.networks.actor))
        tables = self.library.tables(0)
        read = {loss.demos for loss in joined if loss.demos in tables}
        if not all(isinstance(loss.part, Cloning) and loss.demos in tables for loss in joined):
            batch, normalizer = (
                _blank_batch(learner, blueprint),
                Statistics.empty(blueprint.observations).normalizer(),
            )
            read = rehearse(learner, state, joined, batch, tables, normalizer)
        if unread := tables.keys() - read - {OWN}:
            raise InputError(
                f"The loss '{unread.pop()}' never reads its `demos`. Leave its data out."
            )
        if OWN in tables.keys() - read and plan.plays(learner):
            if "cloning" in self.settings.losses:
                raise InputError("No loss reads the data of --data. Leave it out.")
            self.display.note(
                "The data joins as a cloning loss; see the settings losses.cloning.*."
            )
            return self._first_state(
                learner,
                [*losses, plan_loss("cloning", {}, plan.has_images(blueprint))],
                blueprint,
                earlier,
            )
        return state, losses

    def _first_statistics(
        self,
        learner: Learner[Any],
        losses: list[PlannedLoss],
        blueprint: Blueprint,
        earlier: Trained | None,
    ) -> Statistics:
        playing = plan.plays(learner)
        kind = self.settings.statistics or ("running" if playing and earlier is None else "fixed")
        self._settle(statistics=kind)
        if earlier is not None:
            if kind == "none" and any(
                moments is not None for moments in earlier.statistics.moments
            ):
                raise InputError(
                    "The policy to start from needs its statistics. Leave `statistics` out."
                )
            return earlier.statistics
        statistics = Statistics.empty(blueprint.observations, off=kind == "none")
        used = {p.loss.demos for p in losses if p.loss.joining.weight} | (
            set() if playing else {OWN}
        )
        for name in sorted(used & self.library.keys()):
            statistics = statistics.add(self.library[name].host.obs)
        if kind == "fixed" and not used & self.library.keys():
            raise InputError(
                "statistics=fixed takes them from --data or --init. Give one of those."
            )
        return statistics

    def _online(
        self, learner: Any, ticker: Ticker, blueprint: Blueprint, statistics: Statistics, steps: int
    ) -> OnlineDriver:
        settings = self.settings
        if self.judged_in is not None and not settings.evaluation.every:
            self.judged_in.close()  # It gave the spaces; the simulator may allow only one copy.
        stepper = self.stack.enter_context(
            Stepper(settings.env, settings.envs or learner.default_envs)
        )
        if self.judged_in is not None and settings.evaluation.every:
            stepper.check_apart(self.judged_in)
        explorer, explore = plan.make_explorer(settings, learner)
        self._settle(envs=stepper.count, explore=explore)
        behaviour = Behaviour(explorer, ticker, stepper.count)
        if getattr(explorer, "wants_layer_norm", False) and not ticker.networks.actor.body.norms:
            self.display.warn("Parameter noise works poorly without learner.layer_norm=true.")
        self.experience = (
            Experience(files.as_path(settings.out), stepper) if settings.record else None
        )

        feed: RolloutFeed | ReplayFeed
        if isinstance(learner, FromReplay):
            row = blank_rows(blueprint, 1)._replace(log_prob=None)
            capacity = learner.buffer_size or default_capacity(row)
            warmup = learner.warmup_steps
            warmup = min(max(steps // 10, 500), 5000) if warmup is None else warmup
            chosen = {"buffer_size": capacity, "warmup_steps": warmup}
            self._settle(learner=settings.learner | chosen)
            learner = dataclasses.replace(learner, buffer_size=capacity, warmup_steps=warmup)
            replay = Replay(row, min(capacity, steps))
            feed = ReplayFeed(learner, ticker, behaviour, replay, stepper.count)
        else:
            feed = RolloutFeed(learner, ticker, stepper.count)
        return OnlineDriver(
            ticker,
            blueprint,
            statistics,
            self.library,
            settings.seed,
            behaviour,
            Collector(stepper, blueprint, behaviour, self.experience, steps),
            feed,
            running_statistics=settings.statistics == "running",
            random_warmup=settings.init is None,
        )


def _blank_batch(learner: Learner[Any], blueprint: Blueprint) -> Batch:
    rows = blank_rows(blueprint, 1)
    if isinstance(learner, FromRollouts):
        rows = rows._replace(advantage=rows.reward, value_target=rows.reward)
    else:
        rows = rows._replace(log_prob=None) if plan.plays(learner) else Batch(*rows[:3])
    batch: Batch = jax.tree.map(
        lambda column: jax.ShapeDtypeStruct((learner.batch_size, *column.shape[1:]), column.dtype),
        rows,
    )
    return batch
