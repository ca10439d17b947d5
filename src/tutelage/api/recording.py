"""Rolling out a policy, or letting a person play, and keeping the episodes.

`record` writes at `--out`, or in `OUT.partial` if a recording is there already. A partial recording
is never removed or replaced, so the next one is `OUT.partial-2`. If nothing can be written beside
`OUT`, or that is a mount point, it is `OUT/.recording.partial`.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from tutelage.api.evaluating import Contender, env_of
from tutelage.api.keywords import PathLike, partial_settings
from tutelage.config.settings import CONFIG, Settings
from tutelage.core import fields
from tutelage.core.errors import InputError
from tutelage.core.terminal import one_line
from tutelage.core.words import counted
from tutelage.data.formats.own.growing import GrowingDataset
from tutelage.data.formats.own.parquet_writer import DATASET, first_header
from tutelage.envs.episodes import turns
from tutelage.envs.rendering import rendering_stepper
from tutelage.envs.stepper import Stepper
from tutelage.judge.rollouts import Evaluation
from tutelage.store.recorder import Recorder
from tutelage.system import files, outputs, shortages, stopping
from tutelage.system.display import Display
from tutelage.system.outputs import Output
from tutelage.system.ray_on_demand import ray_on_demand

KEYBOARD = "keyboard"

Speed = Annotated[float, Meta(ge=0, le=10_000)]

Collect = Callable[[Recorder], None]


@stopping.heeded()
@shortages.explained()
@ray_on_demand()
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
    trust: bool = False,
    force: bool = False,
    quiet: bool = False,
) -> Evaluation:
    """Roll out a policy, write its episodes to the folder `out`, and return their results.

    `policy` is any that `evaluate` takes, or "keyboard", which lets a person play in a window.
    `keys` then has a key for each choice, and `fps` is the steps per second.

    If it is stopped or fails, what was collected is kept: in `out`, or beside a recording that
    `force` would have replaced.
    """
    episodes, display = fields.convert(episodes, fields.Count, "episodes"), Display(quiet)
    by_hand = isinstance(policy, str) and policy == KEYBOARD and not Path(policy, CONFIG).is_file()
    if not by_hand and (keys is not None or fps is not None):
        raise InputError("--keys and --fps are for --policy keyboard. Leave them out.")
    with ExitStack() as stack:
        output = growing = stack.enter_context(Output(files.as_path(out), DATASET, force))
        if output.old:  # A part of a recording never replaces a whole one.
            growing = stack.enter_context(outputs.first_free(_places_beside(output), DATASET))
        if by_hand:
            checked = partial_settings(settings, env=env, seed=seed)
            stepper, collect = _by_hand(stack, checked, episodes, keys, fps)
            display.note("In the window, press Enter to start, and Esc to save and quit.")
        else:
            contender = Contender(policy, checkpoint, trunk, trust)
            checked = contender.settings(env, settings, seed=seed)
            stepper, collect = _by_policy(stack, checked, episodes, contender, display)
        spaces = stepper.observations.space, stepper.actions.space
        dataset = GrowingDataset(growing, first_header(*spaces, "env", None, stepper.id))
        recorder = Recorder(dataset, revocable=by_hand)
        try:
            with recorder:
                collect(recorder)
            if not recorder.scores:
                raise InputError(f"There are no episodes to write to {out}. Record at least one.")
            if growing is not output:
                output.take_over(growing)
        except BaseException:
            if growing.place.is_dir() and DATASET.entries(growing.place):
                display.warn(_kept(recorder, growing, output))
            raise
    stepper.check_success_key()
    return Evaluation.of(recorder.scores)


def _places_beside(output: Output) -> Iterator[Path]:
    """Hidden inside it, if nothing beside it could be renamed into it."""
    place = output.place
    if os.path.ismount(place) or not os.access(place.parent, os.W_OK):
        return outputs.beside(output.path / ".recording", "partial")
    return outputs.beside(output.path if output.path.name == place.name else place, "partial")


def _kept(recorder: Recorder, growing: Output, output: Output) -> str:
    text = f"The recording stopped early. {growing.shown} keeps what was saved of it"
    if recorder.is_saved:
        text = f"Kept {counted(len(recorder.scores), 'finished episode')}"
        if recorder.unfinished_steps:
            text += f" and {counted(recorder.unfinished_steps, 'step')} of unfinished episodes"
        text += f" in {growing.shown}"
    return text + ("." if growing is output else f". {output.shown} is as it was.")


def _by_policy(
    stack: ExitStack, settings: Settings, episodes: int, contender: Contender, display: Display
) -> tuple[Stepper, Collect]:
    stepper = contender.stepper(stack, settings, 1, display)
    controller = contender.controller(stepper, settings.seed)

    def collect(recorder: Recorder) -> None:
        with display.progress(0, episodes):
            done = 0
            for _, turn in turns(stepper, controller, episodes, settings.seed):
                recorder.add(turn)
                if done < len(recorder.scores):
                    display.advance(done := len(recorder.scores), {})

    return stepper, collect


def _by_hand(
    stack: ExitStack, settings: Settings, episodes: int, keys: Any, fps: float | None
) -> tuple[Stepper, Collect]:
    from tutelage.envs.keyboard.play import Session
    from tutelage.envs.keyboard.window import Window

    keys = fields.convert(keys, str | list[str] | None, "keys")
    fps = None if fps is None else fields.convert(fps, Speed, "fps")
    stepper = stack.enter_context(rendering_stepper(env_of(settings)))
    if stepper.has_agents:
        raise InputError(
            f"The keyboard cannot control the agents of {stepper.name}. Record a function as the "
            "policy, or wrap it in a gymnasium.Env that shows one agent and controls the others."
        )
    window = stack.enter_context(Window(one_line(f"Tutelage: {stepper.name}")))
    session = Session(stepper, window, ",".join(keys) if isinstance(keys, list) else keys, fps)
    return stepper, lambda recorder: session.play(episodes, settings.seed, recorder)
