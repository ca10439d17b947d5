"""Putting a run's parts together. Whatever can be refused is refused here, before any writing."""

import dataclasses
import math
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np

from tutelage.core import files, registry
from tutelage.core.batch import Need
from tutelage.core.errors import InputError
from tutelage.data.dataset import ActionUnits, Dataset
from tutelage.data.fit import check_fit
from tutelage.data.table import Selection
from tutelage.envs.stepper import Stepper
from tutelage.judge.workers import Workers
from tutelage.losses.cloning import Cloning
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.nets.trained import Trained
from tutelage.parts.interfaces import FromLogs
from tutelage.parts.setup import Setup
from tutelage.run import first_clone, health, online_parts, plan, presets, task
from tutelage.run.checkpoints import Checkpoint
from tutelage.run.demonstrations import OWN, Demonstrations, Library, Recordings
from tutelage.run.display import Display
from tutelage.run.experience import Experience
from tutelage.run.joining import PlannedLoss, plan_loss, tables_read
from tutelage.run.judging import Evaluator, InProcess
from tutelage.run.loop import Driver
from tutelage.run.offline import OfflineDriver
from tutelage.run.paying import Payroll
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
        self.settings = presets.expand(self.settings, self.judged_in, lambda: self._own, display)
        self._earlier = self._earlier_policy()
        self._start = self._earlier and self._earlier.networks.actor
        self._learner = plan.make_learner(self.settings, self._start)
        if isinstance(self._learner, FromLogs) and self.dataset is not None:
            self._learner = plan.with_reward_scale(
                self._learner, self.dataset, registry.name_of(algo)
            )
        self._playing = plan.plays(self._learner)
        self._blueprint = self._choose_blueprint()
        plan.check_form(self._learner, self._blueprint, self.dataset, registry.name_of(algo))
        self._settle(policy=dataclasses.asdict(self._blueprint.form))
        self._learner = plan.suited(self._learner, self.settings, self._blueprint)
        self._settle(
            learner=plan.settings_of(self._learner, self.settings.algo, self.settings.learner)
        )
        self._images = plan.has_images(self._blueprint)

        self._payroll = Payroll(self.settings, self._learner, self._own, resumed is not None)
        self._shelve_for_learner_and_rewards()
        self._losses = [self._join(name, entry) for name, entry in self.settings.losses.items()]
        state = self._first_state()
        losses = {planned.loss.name: planned.settings for planned in self._losses}
        self._settle(losses=losses, rewards=self._payroll.written())
        self.driver = self._make_driver(state, self._first_statistics())
        self.evaluator = self._evaluator()
        self.watches = health.watches(self.settings, self._learner, self.dataset)

    @cached_property
    def _own(self) -> Recordings | None:
        data = self.settings.data
        return Recordings(data, self.settings.seed) if data.sources else None

    @property
    def dataset(self) -> Dataset | None:
        return None if self._own is None else self._own.dataset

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
        if self._own is not None and (settings.clone_updates or not self._playing):
            self._own.require_actions(registry.name_of(settings.algo))
        if self._earlier is None:
            return task.choose_blueprint(settings, self.dataset, stepper, display)
        earlier = self._earlier.blueprint
        if self.dataset is not None:
            check_fit(self.dataset, earlier.observations, earlier.actions, "the policy")
            task.check_labels(self.dataset, earlier)
        return task.adopt_blueprint(settings, earlier, stepper, self._playing, display)

    def _shelve_for_learner_and_rewards(self) -> None:
        needs: frozenset[Need] = getattr(self._learner, "needs", frozenset())
        for planned in self._payroll.planned:
            if planned.term.demos == OWN:
                needs |= planned.needs
            elif planned.recordings is not None:
                units = planned.entry.action_units
                self._shelve(planned.term.name, planned.recordings, units, planned.needs)
        if self._own is not None:
            self._shelve(OWN, self._own, None, needs)

    def _shelve(
        self, name: str, recordings: Recordings, units: ActionUnits | None, needs: frozenset[Need]
    ) -> None:
        dataset, blueprint = recordings.dataset, self._blueprint
        for warning in dataset.warnings:
            self.display.warn(warning)
        if name != OWN:  # The run's own data was checked when the spaces were chosen.
            check_fit(dataset, blueprint.observations, blueprint.actions, "the policy")
            task.check_labels(dataset, blueprint)
        units = units or self.settings.action_units
        codec, display = blueprint.actions, self.display
        normalized = task.check_units(units, dataset, codec, display, self.judged_in)
        discount = getattr(self._learner, "discount", 1.0)
        scale = plan.reward_scale_of(self._learner)
        selection = Selection(needs, recordings.settings.thin, discount, scale, blueprint.form)
        hold_out = name == OWN and not self._playing and not needs
        self.library[name] = Demonstrations(recordings, blueprint, normalized, selection, hold_out)
        self.display.note(self.library[name].summary())

    def _join(self, name: str, given: dict[str, Any]) -> PlannedLoss:
        planned = plan_loss(name, given, self._images)
        if (entry := planned.entry).data is not None:
            recordings = Recordings(entry.data, self.settings.seed)
            self._shelve(name, recordings, entry.action_units, frozenset())
        if isinstance(planned.loss.part, Cloning) and entry.table in self.library:
            self.library[entry.table].recordings.require_actions("The cloning loss")
        return planned

    def _setup(self) -> Setup:
        losses = tuple(planned.loss for planned in self._losses)
        rng = np.random.default_rng([self.settings.seed, 0])
        return Setup(self._blueprint, rng, losses, self._start)

    def _first_state(self) -> Any:
        """Data that is given is never ignored: if nothing reads it, a cloning loss does."""
        setup, tables = self._setup(), self.library.tables(0)
        state = self._learner.init(setup)
        read = tables_read(self._learner, state, setup.losses, self._blueprint, tables)
        unread = tables.keys() - read - {term.demos for term in self._payroll.rewards.terms}
        for name in unread - {OWN}:
            raise InputError(f"The loss '{name}' never reads its `demos`. Leave its data out.")
        if not (unread and self._playing) or self.settings.clone_updates:
            return state
        if "cloning" in self.settings.losses:
            raise InputError("No loss reads the data of --data. Leave it out.")
        self.display.note("The data joins as a cloning loss; see the settings losses.cloning.*.")
        self._losses.append(self._join("cloning", {}))
        return self._first_state()

    def _first_statistics(self) -> Statistics:
        fresh = self._earlier is None and not self.settings.clone_updates
        kind = self.settings.statistics or ("running" if self._playing and fresh else "fixed")
        self._settle(statistics=kind)
        if self._earlier is not None:
            if kind == "none" and any(self._earlier.statistics.moments):
                raise InputError("The earlier policy needs its statistics. Leave `statistics` out.")
            return self._earlier.statistics
        weighed = {planned.loss.demos for planned in self._losses if planned.loss.joining.weight}
        weighed |= {term.demos or "" for term in self._payroll.rewards.terms if term.weight}
        used = self.library.keys() & (weighed if self._playing and fresh else weighed | {OWN})
        if kind == "fixed" and not used:
            raise InputError("statistics=fixed takes them from --data or --init. Give one.")
        statistics = Statistics.empty(self._blueprint.inputs, off=kind == "none")
        for name in sorted(used):
            statistics = statistics.add(self.library[name].host.obs)
        return statistics

    def _make_driver(self, state: Any, statistics: Statistics) -> Driver:
        learner, blueprint, library = self._learner, self._blueprint, self.library
        steps = self.settings.steps or plan.ENV_STEPS
        if not (self._playing or self.settings.steps):
            steps = plan.default_updates(library[OWN].all_rows, learner.batch_size, self._images)
        self.settings = settings = plan.with_schedule(self.settings, steps, learner)
        paid = self._payroll.rewards, self._payroll.first_states(blueprint, library)
        stepper = self._playing_stepper() if self._playing else None
        if settings.clone_updates and self.resumed is None:
            actor, updates = learner.networks(state).actor, settings.clone_updates
            self._start = first_clone.clone(
                actor, self._setup(), statistics, library, updates, self.display
            )
            state = learner.init(self._setup())
        ticker = Ticker(learner, state, self._setup().losses, steps, not self._images, *paid)
        if stepper is None:
            return OfflineDriver(learner, ticker, blueprint, statistics, library, settings.seed)
        driver, self.experience, self.settings = online_parts.assemble(
            settings, ticker, blueprint, statistics, library, stepper, self.display
        )
        return driver

    def _evaluator(self) -> Evaluator | None:
        evaluation = self.settings.evaluation
        if self.judged_in is None or not evaluation.every:
            return None
        if not evaluation.workers:
            return InProcess(self.judged_in)
        self.judged_in.close()
        count = min(evaluation.workers, evaluation.episodes)
        copies = min(evaluation.envs, math.ceil(evaluation.episodes / count))
        return self._stack.enter_context(
            Workers(self.settings.env, count, copies, evaluation.timeout)
        )

    def _playing_stepper(self) -> Stepper:
        assert self.judged_in is not None
        evaluating = self.settings.evaluation.every and not self.settings.evaluation.workers
        if not evaluating:
            self.judged_in.close()  # It gave the spaces; the simulator may allow only one copy.
        stepper = self._stepper(self.settings.envs or getattr(self._learner, "default_envs", 1))
        if evaluating:
            stepper.check_apart(self.judged_in)
        return stepper
