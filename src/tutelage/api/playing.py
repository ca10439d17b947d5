"""Playing a policy: to judge it, or to record it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from tutelage.api.keywords import PathLike, partial_settings
from tutelage.core import fields, files, registry
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError, TutelageError
from tutelage.data.formats.own import parquet_writer
from tutelage.envs import film
from tutelage.envs.make import EnvSettings
from tutelage.envs.play import play
from tutelage.envs.players import Player, function_player, random_player
from tutelage.envs.rendering import rendering_stepper
from tutelage.envs.stepper import Stepper
from tutelage.judge.rollouts import Evaluation, roll_out
from tutelage.run.display import Display
from tutelage.run.settings import CONFIG, Settings, read_config

if TYPE_CHECKING:
    from tutelage.nets.trained import Trained

KEYBOARD = "keyboard"

Speed = Annotated[float, Meta(ge=0, le=10_000)]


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
    force: bool = False,
) -> Evaluation:
    """Play a run, a Policy, a function of the observation, or "random".

    A run is played greedily, and in the environment that it was trained with unless `env` is
    given. The default seed is not that of `record`, so that the episodes are new ones.

    All the episodes are filmed into `video`, which is an .mp4, .webm, .gif or .webp file.
    """
    if video is not None:
        film.check_target(files.as_path(video), force)
    trained = _trained(policy, checkpoint, trunk)
    stored = {} if trained is None else _config(policy)
    env, envs = _as_trained(env, stored), stored.get("evaluation", {}).get("envs", 1)
    evaluation = {"episodes": episodes, "envs": envs}
    checked = partial_settings(settings, env=env, evaluation=evaluation, seed=seed)
    with ExitStack() as stack:
        if video is None:
            stepper = stack.enter_context(_stepper(checked, checked.evaluation.copies))
        else:
            stepper = stack.enter_context(rendering_stepper(_env_of(checked)))
        player = _player(policy, trained, stepper, checked.seed)
        if video is not None:
            player = stack.enter_context(film.filming(files.as_path(video), stepper, player))
        return roll_out(stepper, player, checked.evaluation.episodes, checked.seed)


def record(
    *,
    env: Any,
    policy: Any,
    episodes: int,
    out: PathLike,
    seed: int = 0,
    checkpoint: str | int = "last",
    trunk: Any = None,
    keys: str | Sequence[str] | None = None,
    fps: float | None = None,
    settings: Mapping[str, Any] | None = None,
    force: bool = False,
    quiet: bool = False,
) -> Evaluation:
    """Play whatever `evaluate` can, write its episodes to the folder `out`, and give their returns.

    The policy "keyboard" lets a person play in a window, with a key from `keys` for each choice
    and at `fps` steps a second; 0 makes one step at each press.

    If it is interrupted or fails, the episodes that were finished are kept.
    """
    folder = files.as_path(out)
    episodes, display = fields.convert(episodes, fields.Count, "episodes"), Display(quiet)
    files.check_free(folder, force)
    by_hand = isinstance(policy, str) and policy == KEYBOARD and not Path(policy, CONFIG).is_file()
    if not by_hand and (keys is not None or fps is not None):
        raise InputError("--keys and --fps are for --policy keyboard. Leave them out.")
    trained = None if by_hand else _trained(policy, checkpoint, trunk)
    env = _as_trained(env, {} if trained is None else _config(policy))
    checked = partial_settings(settings, env=env, seed=seed)
    with ExitStack() as stack:
        if by_hand:
            stepper, played = _by_hand(stack, checked, episodes, keys, fps)
            display.note("In the window, press Enter to start, and Esc to keep all and quit.")
        else:
            stepper = stack.enter_context(_stepper(checked, 1))
            player = _player(policy, trained, stepper, checked.seed)
            played = play(stepper, player, episodes, checked.seed)
            stack.enter_context(display.progress(0, episodes))
        scores: list[tuple[float, int]] = []
        stopped: list[BaseException] = []

        def finished() -> Iterator[Episode]:
            try:
                for episode in played:
                    assert episode.rewards is not None
                    scores.append((float(episode.rewards.sum()), len(episode)))
                    if not by_hand:
                        display.advance(len(scores), {})
                    yield episode
            except (KeyboardInterrupt, TutelageError) as error:
                if not scores or any(folder.glob("*.parquet")):
                    raise  # A part of a recording never replaces a whole one.
                stopped.append(error)
                display.warn(f"Keeping the {len(scores)} episodes that were finished.")

        parquet_writer.write(
            finished(),
            folder,
            observation_space=stepper.observations.space,
            action_space=stepper.actions.space,
            env_id=stepper.id,
            force=force,
        )
    if stopped:
        raise stopped[0]
    return Evaluation(*zip(*scores, strict=True))


def _by_hand(
    stack: ExitStack, settings: Settings, episodes: int, keys: Any, fps: float | None
) -> tuple[Stepper, Iterator[Episode]]:
    from tutelage.envs.keyboard import Session
    from tutelage.envs.window import Window

    keys = fields.convert(keys, str | list[str] | None, "keys")
    fps = None if fps is None else fields.convert(fps, Speed, "fps")
    stepper = stack.enter_context(rendering_stepper(_env_of(settings)))
    window = stack.enter_context(Window(f"Tutelage: {stepper.name}"))
    session = Session(stepper, window, ",".join(keys) if isinstance(keys, list) else keys, fps)
    return stepper, session.play(episodes, settings.seed)


def _config(run: PathLike) -> dict[str, Any]:
    return read_config(files.as_path(run) / CONFIG)


def _as_trained(env: Any, config: Mapping[str, Any]) -> Any:
    """A run's own environment keeps its keywords and wrappers; another starts from none."""
    stored = config.get("env", {})
    return stored if env is None or env == stored.get("id") else env


def _stepper(settings: Settings, copies: int) -> Stepper:
    return Stepper(_env_of(settings), copies)


def _env_of(settings: Settings) -> EnvSettings:
    if settings.env.id is None:
        raise InputError("There is no environment to play in. Pass --env, or --data for a log.")
    return settings.env


def _trained(policy: Any, checkpoint: str | int, trunk: Any) -> "Trained | None":
    """The policy of a run, if a run is what is meant."""
    if not isinstance(policy, str | os.PathLike):
        return None
    named = isinstance(policy, str) and (policy == "random" or registry.is_import_path(policy))
    if named and not Path(policy, CONFIG).is_file():
        return None
    if not files.as_path(policy).is_dir():
        raise InputError(
            f"There is no folder {policy}. A policy is a run folder, a module:function, `random` "
            "or, to record, `keyboard`."
        )
    from tutelage.run.checkpoints import Checkpoint

    return Checkpoint.find(files.as_path(policy), checkpoint).policy(trunk)


def _player(policy: Any, trained: "Trained | None", stepper: Stepper, seed: int) -> Player:
    if trained is not None:
        from tutelage.judge.greedy import greedy_player
        from tutelage.run.task import check_playable

        check_playable(trained.blueprint, stepper)
        return greedy_player(trained)
    if isinstance(policy, str) and policy == "random":
        return random_player(stepper.actions, seed)
    return function_player(policy, stepper.actions)
