"""Putting a run's parts together. Whatever can be refused is refused here, before any writing."""

import dataclasses
from contextlib import ExitStack
from typing import Any

import numpy as np

from tutelage.core import files, registry
from tutelage.core.errors import InputError
from tutelage.data.dataset import ActionUnits
from tutelage.data.fit import check_fit
from tutelage.envs.stepper import Stepper
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.nets.policy import Trained
from tutelage.parts.interfaces import FromReplay
from tutelage.parts.setup import Setup
from tutelage.run import plan, task
from tutelage.run.behaviour import Behaviour
from tutelage.run.checkpoints import Checkpoint
from tutelage.run.collector import Collector, blank_rows
from tutelage.run.demonstrations import OWN, Demonstrations, Library, Recordings
from tutelage.run.display import Display
from tutelage.run.experience import Experience
from tutelage.run.feeds import ReplayFeed, RolloutFeed
from tutelage.run.joining import PlannedLoss, plan_loss, tables_read
from tutelage.run.loop import Driver
from tutelage.run.offline import OfflineDriver
from tutelage.run.online import OnlineDriver
from tutelage.run.replay import Replay, default_capacity
from tutelage.run.settings import Settings
from tutelage.run.ticker import Ticker


class Assembly:
    """A run, ready to train. Each stage of making it fills in the `settings` that it decides.

    Environments are closed with `stack`.
    """

    def __init__(
        self, settings: Settings, display: Display, stack: ExitStack, resumed: Checkpoint | None
    ) -> None:
        self.settings, self.display, self.resumed = settings, display, resumed
        self._stack, self.library = stack, Library()
        self.experience: Experience | None = None
        has_env = settings.env.id is not None
        self.judged_in = self._stepper(settings.evaluation.copies) if has_env else None

        algo = plan.choose_algo(settings, self.judged_in, display)
        self._settle(algo=algo, out=settings.out or files.unused(registry.name_of(algo)))
        self._earlier = self._earlier_policy()
        self._start = self._earlier and self._earlier.networks.actor
        self._learner = plan.make_learner(self.settings, self._start)
        self._settle(learner=plan.settings_of(self._learner, algo, settings.learner))
        self._playing = plan.plays(self._learner)

        own = Recordings(settings.data, settings.seed) if settings.data.sources else None
        self.dataset = None if own is None else own.dataset
        self._blueprint = self._choose_blueprint()
        self._images = plan.has_images(self._blueprint)
        if own is not None:
            self._shelve(OWN, own, settings.action_units)

        self._losses = [self._join(name, entry) for name, entry in settings.losses.items()]
        state = self._first_state()
        self._settle(losses={planned.loss.name: planned.settings for planned in self._losses})
        self.driver = self._make_driver(state, self._first_statistics())

    def _settle(self, **values: Any) -> None:
        self.settings = dataclasses.replace(self.settings, **values)

    def _stepper(self, copies: int) -> Stepper:
        return self._stack.enter_context(Stepper(self.settings.env, copies))

    def _earlier_policy(self) -> Trained | None:
        """The policy that is resumed, or the one that `init` names."""
        trunk = self.settings.trunk
        if self.resumed is not None:
            return self.resumed.policy(trunk.name)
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
        settings, stepper, display = self.settings, self.judged_in, self.display
        if self._earlier is None:
            return task.choose_blueprint(settings, self.dataset, stepper, display)
        earlier = self._earlier.blueprint
        return task.adopt_blueprint(settings, earlier, stepper, self._playing, display)

    def _shelve(self, name: str, recordings: Recordings, units: ActionUnits | None) -> None:
        dataset, blueprint = recordings.dataset, self._blueprint
        for warning in dataset.warnings:
            self.display.warn(warning)
        check_fit(dataset, blueprint.observations, blueprint.actions, "the policy")
        normalized = task.check_units(units, dataset, blueprint.actions, self.display)
        hold_out = name == OWN and not self._playing
        self.library[name] = Demonstrations(recordings, blueprint, normalized, hold_out)
        self.display.note(self.library[name].summary())

    def _join(self, name: str, entry: dict[str, Any]) -> PlannedLoss:
        planned = plan_loss(name, entry, self._images)
        if planned.data is not None:
            units = planned.action_units or self.settings.action_units
            self._shelve(name, Recordings(planned.data, self.settings.seed), units)
        return planned

    def _first_state(self) -> Any:
        """Data that is given is never ignored: if no loss reads it, cloning joins them."""
        losses = tuple(planned.loss for planned in self._losses)
        rng = np.random.default_rng([self.settings.seed, 0])
        state = self._learner.init(Setup(self._blueprint, rng, losses, self._start))
        tables = self.library.tables(0)
        unread = tables.keys() - tables_read(self._learner, state, losses, self._blueprint, tables)
        for name in unread - {OWN}:
            raise InputError(f"The loss '{name}' never reads its `demos`. Leave its data out.")
        if not (unread and self._playing):
            return state
        if "cloning" in self.settings.losses:
            raise InputError("No loss reads the data of --data. Leave it out.")
        self.display.note("The data joins as a cloning loss; see the settings losses.cloning.*.")
        self._losses.append(self._join("cloning", {}))
        return self._first_state()

    def _first_statistics(self) -> Statistics:
        usual = "running" if self._playing and self._earlier is None else "fixed"
        kind = self.settings.statistics or usual
        self._settle(statistics=kind)
        if self._earlier is not None:
            if kind == "none" and any(self._earlier.statistics.moments):
                raise InputError("The earlier policy needs its statistics. Leave `statistics` out.")
            return self._earlier.statistics
        weighed = {planned.loss.demos for planned in self._losses if planned.loss.joining.weight}
        used = self.library.keys() & (weighed if self._playing else weighed | {OWN})
        if kind == "fixed" and not used:
            raise InputError("statistics=fixed takes them from --data or --init. Give one.")
        statistics = Statistics.empty(self._blueprint.observations, off=kind == "none")
        for name in sorted(used):
            statistics = statistics.add(self.library[name].host.obs)
        return statistics

    def _make_driver(self, state: Any, statistics: Statistics) -> Driver:
        learner, blueprint, seed = self._learner, self._blueprint, self.settings.seed
        steps = self.settings.steps or plan.ENV_STEPS
        if not (self._playing or self.settings.steps):
            steps = plan.default_updates(self.library[OWN].rows, learner.batch_size, self._images)
        self.settings = plan.with_schedule(self.settings, steps, self._playing)
        losses = tuple(planned.loss for planned in self._losses)
        ticker = Ticker(learner, state, losses, steps, looped=not self._images)
        if not self._playing:
            return OfflineDriver(learner, ticker, blueprint, statistics, self.library, seed)

        stepper = self._playing_stepper()
        behaviour = self._behaviour(ticker, stepper.count)
        if self.settings.record:
            self.experience = Experience(files.as_path(self.settings.out), stepper)
        return OnlineDriver(
            ticker,
            blueprint,
            statistics,
            self.library,
            seed,
            behaviour,
            Collector(stepper, blueprint, behaviour, self.experience, steps),
            self._feed(ticker, behaviour, stepper.count, steps),
            running_statistics=self.settings.statistics == "running",
            random_warmup=self.settings.init is None,
        )

    def _playing_stepper(self) -> Stepper:
        assert self.judged_in is not None
        evaluating = bool(self.settings.evaluation.every)
        if not evaluating:
            self.judged_in.close()  # It gave the spaces; the simulator may allow only one copy.
        stepper = self._stepper(self.settings.envs or getattr(self._learner, "default_envs", 1))
        if evaluating:
            stepper.check_apart(self.judged_in)
        self._settle(envs=stepper.count)
        return stepper

    def _behaviour(self, ticker: Ticker, envs: int) -> Behaviour:
        explorer, written = plan.make_explorer(self.settings, self._learner)
        self._settle(explore=written)
        if getattr(explorer, "wants_layer_norm", False) and not ticker.networks.actor.body.norms:
            self.display.warn("Parameter noise works poorly without learner.layer_norm=true.")
        return Behaviour(explorer, ticker, envs)

    def _feed(
        self, ticker: Ticker, behaviour: Behaviour, envs: int, steps: int
    ) -> RolloutFeed | ReplayFeed:
        learner: Any = self._learner
        if not isinstance(learner, FromReplay):
            return RolloutFeed(learner, ticker, envs)
        row = blank_rows(self._blueprint, 1)._replace(log_prob=None)
        size = learner.buffer_size or default_capacity(row)
        warmup = (
            plan.default_warmup(steps) if learner.warmup_steps is None else learner.warmup_steps
        )
        self._settle(learner=self.settings.learner | {"buffer_size": size, "warmup_steps": warmup})
        learner = dataclasses.replace(learner, warmup_steps=warmup)
        return ReplayFeed(learner, ticker, behaviour, Replay(row, min(size, steps)), envs)
