"""Evaluating a policy in an environment.

Where the episodes come round again in a cycle, with the same start, end, length, return, best
reward and success, each counts once in the means and their intervals. If all are the same, there is
no interval.

An environment that ignores its seed and [goes through scenarios in
turn](environments.md#scenarios-that-come-in-turn) is evaluated in one fresh copy.
"""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tutelage.api.keywords import PathLike, given, partial_settings
from tutelage.config.combining import combine
from tutelage.config.games import located
from tutelage.config.settings import CONFIG, Settings
from tutelage.core import registry
from tutelage.core.actions import ActionCodec
from tutelage.core.errors import InputError
from tutelage.core.spaces import summary
from tutelage.envs.controllers import Controller, function_controller, random_controller
from tutelage.envs.make import EnvSettings
from tutelage.envs.normalizers import kept_for
from tutelage.envs.notices import Notices
from tutelage.envs.rendering import rendering_stepper
from tutelage.envs.stepper import Stepper
from tutelage.envs.unity.scene import Scene
from tutelage.envs.unity.settings import is_game
from tutelage.envs.video import film
from tutelage.judge.rollouts import Evaluation, roll_out
from tutelage.store.trust import StoredConfig, policy_of
from tutelage.system import files, shortages, stopping
from tutelage.system.display import Display
from tutelage.system.ray_on_demand import ray_on_demand

if TYPE_CHECKING:
    from tutelage.nets.trained import Trained


@stopping.heeded()
@shortages.explained()
@ray_on_demand()
def evaluate(
    policy: Any,
    *,
    env: Any = None,
    episodes: int = 20,
    seed: int = 1000,
    checkpoint: str | int = "last",
    trunk: Any = None,
    video: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
    force: bool = False,
) -> Evaluation:
    """Roll out a policy in an environment.

    `policy` is a run, a Policy, "random", a function of one observation, or an object with such an
    `act` and perhaps `reset`. If the function has a parameter `action_mask`, it is given the mask.

    A run acts greedily, in the environment that it was trained with unless `env` is given. The
    default seed differs from that of `record`, so that the episodes are new ones. `video` names an
    .mp4, .webm, .gif or .webp file into which they are filmed.
    """
    with ExitStack() as stack:
        if video is not None:
            output = stack.enter_context(film.output_for(files.as_path(video), force))
        contender = Contender(policy, checkpoint, trunk, trust)
        evaluation = {"episodes": episodes, "envs": contender.copies}
        checked = contender.settings(env, settings, evaluation=evaluation, seed=seed)
        display = Display()
        if video is None:
            stepper = contender.stepper(stack, checked, checked.evaluation.copies, display)
        else:
            notices = Notices(display.warn, display.note)
            stepper = stack.enter_context(rendering_stepper(env_of(checked), notices))
        controller = contender.controller(stepper, checked.seed)
        if video is not None:
            controller = stack.enter_context(film.filming(output, stepper, controller))
        return roll_out(stepper, controller, checked.evaluation.episodes, checked.seed)


class Contender:
    """Whatever can be evaluated. A run also brings its environment."""

    def __init__(self, policy: Any, checkpoint: str | int, trunk: Any, trust: bool) -> None:
        self._policy, self._trunk, self._trust = policy, trunk, trust
        self._trained: Trained | None = None
        self._config: StoredConfig | None = None
        if is_run(policy):
            from tutelage.store.checkpoints import Checkpoint

            run = files.as_path(policy)
            self._checkpoint = Checkpoint.find(run, checkpoint)
            self._trained = policy_of(self._checkpoint, trunk, trust)
            self._config = StoredConfig(run, trust)

    @property
    def copies(self) -> Any:
        """How many copies of the environment to open. A run that had only one may allow no more."""
        stored = {} if self._config is None else self._config.values
        evaluation = stored.get("evaluation") or {}
        unevaluated = evaluation.get("every") == 0
        copies = evaluation.get("envs", 1)
        return 1 if unevaluated and stored.get("envs") in (None, 1) else copies

    def settings(self, env: Any, settings: Mapping[str, Any] | None, **keywords: Any) -> Settings:
        """A run's own environment keeps its keywords and wrappers; another starts from none."""
        stored = {} if self._config is None else self._config.values.get("env", {})
        used = stored if env is None or env == stored.get("id") else env
        if is_game(stored.get("id")) and (env is None or is_game(env)):
            used = self._in_game(stored, env or stored["id"])
        if self._config is not None:
            whole = combine({"env": used}, settings or {})
            self._config.check({"env": whole["env"]}, combine(given(env=env), settings or {}))
        checked = partial_settings(settings, env=used, **keywords)
        if stored.get("id") is None or "keep_normalizers" in combine(settings or {}).get("env", {}):
            return checked
        if isinstance(env, Mapping) and "keep_normalizers" in env:
            return checked
        kept = stored.get("keep_normalizers") or kept_for(stored)  # Its policy's inputs need it.
        return replace(checked, env=replace(checked.env, keep_normalizers=kept))

    def _in_game(self, stored: Mapping[str, Any], env_id: str) -> dict[str, Any]:
        """Its behaviour and parameters also hold in another build, and in the Editor."""
        from tutelage.run.games.stored import lessons_of

        game = dict(stored.get("game") or {})
        game["lessons"] = lessons_of(self._checkpoint, game)
        if located(env_id) != stored["id"]:
            game = {key: value for key, value in game.items() if key not in ("port", "arguments")}
        return {**stored, "id": env_id, "game": game}

    def stepper(
        self, stack: ExitStack, settings: Settings, copies: int, display: Display
    ) -> Stepper:
        """In a game, the behaviours that were trained beside a run's own act by their policies."""
        env, notices = env_of(settings), Notices(display.warn, display.note)
        scene, behavior = stack.enter_context(Scene(notices)), env.game.get("behavior")
        if self._config is not None and behavior is not None:
            from tutelage.run.games import players, stored

            others = stored.beside(self._config.folder)
            others.pop(behavior, None)
            scene.join(behavior)
            stack.enter_context(
                players.accompanied(scene, others, display, self._trunk, self._trust)
            )
        env = env.for_game(seed=settings.seed)
        return stack.enter_context(
            Stepper(env, copies, notices=notices, evaluating=True, scene=scene)
        )

    def controller(self, stepper: Stepper, seed: int) -> Controller:
        trained = self._trained
        if stepper.agents > 1 and hasattr(self._policy, "reset"):
            from tutelage.nets.policy import Policy

            if isinstance(self._policy, Policy):  # Its own `act` follows one episode at a time.
                trained = self._policy._trained
        if trained is not None:
            from tutelage.judge.greedy import check_fits_env, greedy_controller

            check_fits_env(trained.blueprint, stepper)
            self._check_units(trained.blueprint.actions, stepper)
            return greedy_controller(trained)
        if isinstance(self._policy, str) and self._policy == "random":
            return random_controller(stepper.actions, seed)
        return function_controller(self._policy, stepper.actions, stepper.agents)

    def _check_units(self, mine: ActionCodec, stepper: Stepper) -> None:
        """A run that had only normalised actions, and no bounds, acts in [-1, 1]."""
        stored, theirs = {} if self._config is None else self._config.values, stepper.actions
        boundless = not (stored.get("action_bounds") or stored.get("env", {}).get("id"))
        normalised = boundless and stored.get("action_units") == "normalized"
        normalised &= bool(np.allclose(np.abs([mine.low, mine.high]), 1))
        if normalised and not np.allclose([mine.low, mine.high], [theirs.low, theirs.high]):
            raise InputError(
                f"The policy learned normalised actions without their bounds, and {stepper.name} "
                f"takes {summary(theirs.space)}. Train it again with --env, or run it with --set "
                "'env.wrappers=[{name: RescaleAction, min_action: -1, max_action: 1}]'."
            )


def env_of(settings: Settings) -> EnvSettings:
    if settings.env.id is None:
        raise InputError("There is no environment to run in. Pass --env, or --data for a log.")
    return settings.env


def is_run(policy: Any) -> bool:
    if not isinstance(policy, str | os.PathLike):
        return False
    named = isinstance(policy, str) and (policy == "random" or registry.is_import_path(policy))
    if named and not Path(policy, CONFIG).is_file():
        return False
    if not files.as_path(policy).is_dir():
        raise InputError(
            f"There is no folder {policy}. A policy is a run folder, a module:function, `random` "
            "or, to record, `keyboard`."
        )
    return True
