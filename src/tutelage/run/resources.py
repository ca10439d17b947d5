"""What all the stages of a run share: its recordings, its environments and its evaluator."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

from tutelage.buffers.recordings import Recordings
from tutelage.collect.behaviour import BehaviourPolicy
from tutelage.collect.compiled import CompiledCollector
from tutelage.collect.local import Collector, CollectorSettings, LocalCollector
from tutelage.config.combining import as_config
from tutelage.config.settings import CONFIG, DataSettings, Settings
from tutelage.config.text import read_yaml
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.errors import InputError
from tutelage.data.checks.fit import check_fit
from tutelage.data.resizing import Resizing, layout_of
from tutelage.envs.make import EnvSettings
from tutelage.envs.normalizers import OBSERVATION, kept_for, left_out
from tutelage.envs.notices import Notices
from tutelage.envs.rules import rules_of
from tutelage.envs.stepper import ONE_COPY, Stepper, no_further_copy
from tutelage.envs.unity.backend import Game
from tutelage.envs.unity.parameters import Curriculum
from tutelage.envs.unity.scene import Scene
from tutelage.envs.unity.settings import is_game
from tutelage.judge.workers import Judge, Workers, local_judges
from tutelage.plant.model import PlantModel
from tutelage.run import in_a_model
from tutelage.run.games import stored
from tutelage.store.checkpoints import Checkpoint
from tutelage.system import files
from tutelage.system.display import Display
from tutelage.system.ray_on_demand import ray_on_demand
from tutelage.training.evaluations import Evaluator, InProcess


class Cluster(Protocol):
    """Workers that may be on other machines. None starts before it is first asked to work."""

    used: bool

    def collector(
        self,
        settings: EnvSettings,
        envs: int,
        behaviour: BehaviourPolicy,
        collecting: CollectorSettings,
        notices: Notices,
    ) -> Collector: ...

    def judges(self, count: int, copies: int) -> list[Judge]: ...

    def shared(self, source: Any) -> Any:
        """A Source that gives what the workers read of this one."""


ClusterFactory: TypeAlias = Callable[[Settings, Display, ExitStack], Cluster | None]


class Spaces(NamedTuple):
    observations: Layout
    actions: ActionCodec


def game_copies(settings: Settings) -> int:
    """How many run in this process. With workers, one copy gives the spaces and evaluates."""
    return 1 if settings.workers else settings.envs or 1


class Resources:
    """Environments and workers are closed with `stack`. In a game, training and evaluation take
    turns in the same copies, which are those of the `scene` if one is given."""

    def __init__(
        self,
        settings: Settings,
        display: Display,
        stack: ExitStack,
        make_cluster: ClusterFactory,
        scene: Scene | None = None,
        resumed: Checkpoint | None = None,
    ):
        self._settings, self.display, self._stack = settings, display, stack
        self.cluster = make_cluster(settings, display, stack)
        stack.enter_context(ray_on_demand())
        self._training: Stepper | None = None
        self._resumed = resumed
        self.fitted: PlantModel | None = None
        """The plant's model, once a stage has asked for it."""
        self._notices = Notices(display.warn, display.note)
        self._env = stored.as_reached(settings.env, settings.seed, resumed)
        self.eval_env: Stepper | None = None
        if is_game(settings.env.id):
            game = Stepper(self._env, game_copies(settings), notices=self._notices, scene=scene)
            self.eval_env = stack.enter_context(game)
        elif settings.env.id is not None:
            self.eval_env = self._stepper(settings.evaluation.copies, evaluating=True)
        if left_out(OBSERVATION, settings.env.name) in self._notices.warnings:
            self._check_init_takes_raw_observations()

    def _check_init_takes_raw_observations(self) -> None:
        init = self._settings.init
        if init is None or not (path := files.as_path(init) / CONFIG).is_file():
            return
        stored = as_config(read_yaml(path), path).get("env") or {}
        if stored.get("id") is not None and kept_for(stored) != "none":
            raise InputError(
                f"{init} was trained with every wrapper of its environment kept, so its policy "
                "may expect what NormalizeObservation gives. Set env.keep_normalizers=observation "
                "if it was trained behind that wrapper, and otherwise take the wrapper out."
            )

    @property
    def game(self) -> Game | None:
        return None if self.eval_env is None else self.eval_env.game

    @property
    def curriculum(self) -> Curriculum | None:
        """A game's, if any parameter has several lessons."""
        return self.game.curriculum if self.game and self.game.curriculum.lessons else None

    @cached_property
    def recordings(self) -> Recordings | None:
        data, shared = self._settings.data, None if self.cluster is None else self.cluster.shared
        return self._opened(data, shared, self._resizing()) if data.sources else None

    @cached_property
    def spaces(self) -> Spaces:
        """The observations and actions of a new policy: the environment's, with cameras of the
        data's size, or else the data's. Data that does not fit the environment is refused."""
        env, dataset = self.eval_env, None if self.recordings is None else self.recordings.dataset
        if env is None:
            assert dataset is not None and dataset.action_space is not None
            return Spaces(layout_of(dataset), ActionCodec(dataset.action_space))
        if dataset is None:
            return Spaces(env.observations, env.actions)
        layout = layout_of(dataset, env.observations)
        check_fit(dataset, layout, env.actions, env.name)
        return Spaces(layout, env.actions)

    def recordings_of(self, data: DataSettings) -> Recordings:
        """The data of a loss or a reward, with its cameras as the policy will see them."""
        if (resizing := self._earlier_resizing) is None and self.recordings is not None:
            resizing = Resizing.like(self.recordings.dataset)
        return self._opened(data, None, resizing)

    def _opened(self, data: DataSettings, shared: Any, resizing: Resizing | None) -> Recordings:
        if (env := self.eval_env) is None:
            return Recordings(data, self._settings.seed, shared, None, resizing)
        limit = rules_of(env).time_limit
        recordings = Recordings(data, self._settings.seed, shared, limit, resizing)
        recordings.unflatten(env.observations.space, env.actions.space)
        return recordings

    def _resizing(self) -> Resizing | None:
        """A trunk of the user's is made for the size that the user knows, and so is a game."""
        if self._earlier_resizing is not None:
            return self._earlier_resizing
        if self._settings.trunk.name is not None or self.game is not None:
            return None
        return Resizing(longest=self._settings.trunk.longest_side)

    @cached_property
    def _earlier_resizing(self) -> Resizing | None:
        if (start := self._resumed) is None and self._settings.init is not None:
            start = Checkpoint.find(files.as_path(self._settings.init))
        return None if start is None else start.resizing

    def plant_model(self) -> PlantModel:
        if self.recordings is None:
            raise InputError("model learns from a plant's log. Give one with --data.")
        if self.recordings.streams:
            raise InputError("A model is fitted to a whole log. Set data.stream=false.")
        if self.fitted is None:
            dataset, settings = self.recordings.dataset, self._settings
            run = None if self._resumed is None else self._resumed.folder.parent.parent
            self.fitted = in_a_model.for_a_run(dataset, settings, self.display, run)
        return self.fitted

    @cached_property
    def evaluator(self) -> Evaluator | None:
        evaluation = self._settings.evaluation
        if self.eval_env is None or evaluation.every == 0:
            return None
        if not evaluation.workers:
            return InProcess(self.eval_env, lambda: self._training)
        self.eval_env.close()
        count = min(evaluation.workers, evaluation.episodes)
        copies = min(evaluation.envs, math.ceil(evaluation.episodes / count))
        judges = (
            local_judges(self._settings.env, count, copies, evaluation.timeout)
            if self.cluster is None
            else self.cluster.judges(count, copies)
        )
        return self._stack.enter_context(Workers(judges, self.eval_env.name, self._notices))

    def collector(
        self, envs: int, behaviour: BehaviourPolicy, collecting: CollectorSettings
    ) -> Collector:
        """For an online stage, with `envs` copies. Those of the stage before are closed."""
        assert self.eval_env is not None
        env, game = self._env, self.eval_env.game
        if self.cluster is not None and self._settings.workers:
            if not self._evaluates_here:
                self.eval_env.close()
            env = env.for_game(behavior=game.behavior.name, agents=game.room) if game else env
            return self.cluster.collector(env, envs, behaviour, collecting, self._notices)
        if game is not None:
            return LocalCollector(self.eval_env, behaviour, collecting)
        if self._training is None or self._training.count != behaviour.envs:
            self._training = self._training_env(envs, self.eval_env)
        on_the_host = collecting.guarded or collecting.expert or collecting.recorded
        if self._training.is_compiled and not (
            on_the_host or collecting.blueprint.observations.recorded
        ):
            return CompiledCollector(self._training, behaviour, collecting)
        return LocalCollector(self._training, behaviour, collecting)

    @property
    def _evaluates_here(self) -> bool:
        return self._settings.evaluation.every != 0 and not self._settings.evaluation.workers

    def _training_env(self, envs: int, first: Stepper) -> Stepper:
        """The `first` gave the spaces. A simulator may allow only one copy, or only one start."""
        unused = self._training is None and self._settings.evaluation.every == 0
        if unused and first.count == envs * first.agents and not self._settings.env.pool:
            return first
        if self._training is not None:
            self._training.close()
        if not self._evaluates_here:
            first.close()
        try:
            training = self._stepper(envs, self._settings.env.pool)
        except InputError as error:
            if error.__cause__ is None:  # It is a refusal of ours, and not of the environment's.
                raise
            raise InputError(
                f"{no_further_copy(first.name, error)} {ONE_COPY}"
            ) from error.__cause__
        training.require_all_copies()
        if self._evaluates_here:
            training.check_apart(first)
        return training

    def _stepper(self, copies: int, pooled: bool = False, evaluating: bool = False) -> Stepper:
        stepper = Stepper(
            self._settings.env, copies, pooled, self.display.warn, self._notices, evaluating
        )
        return self._stack.enter_context(stepper)
