"""Training in a Unity game, whose behaviours are known only once it runs."""

import functools
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from tutelage.api.configuring import Request
from tutelage.config.combining import combine
from tutelage.config.settings import Settings
from tutelage.core import registry
from tutelage.core.errors import InputError
from tutelage.core.terminal import quoted, set_flag
from tutelage.envs.notices import Notices
from tutelage.envs.unity.backend import joined
from tutelage.envs.unity.parameters import Curriculum
from tutelage.envs.unity.scene import Scene
from tutelage.envs.unity.settings import GameSettings
from tutelage.run import resuming, session
from tutelage.run.games import players, stored
from tutelage.run.resources import ClusterFactory, game_copies
from tutelage.run.result import Run
from tutelage.store.folder import RUN
from tutelage.system import files, outputs
from tutelage.system.display import Display


def train(
    request: Request,
    force: bool,
    display: Display,
    callback: Any,
    make_cluster: ClusterFactory,
    repeated: Settings | None = None,
) -> Run | list[Run]:
    """What can be refused without the game is refused before it starts. One of several seeds has
    the seed and the folder of `repeated`."""
    file = request.trainer_file
    listed = [request.behavior] if request.behavior else file.behaviors if file else []
    drafts = [request.settings(None, name, listed) for name in listed] or [request.settings(None)]
    first = replace(drafts[0], seed=repeated.seed, out=repeated.out) if repeated else drafts[0]
    _check_room(first, listed, force, request.inputs)

    def start(name: str, out: Any, display: Display) -> Run:
        behavior = joined(scene, name, Notices(display.warn, display.note))
        settings = replace(
            request.settings(display, name, names, behavior), seed=first.seed, out=out
        )
        return session.start(
            settings, force, display, callback, make_cluster, request.inputs, scene
        )

    with ExitStack() as stack:
        scene = stack.enter_context(Scene(Notices(display.warn, display.note)))
        for draft in drafts:
            scene.set_parameters(Curriculum(_game(draft)).values)
        scene.open(first.env.name, _game(first), game_copies(first))
        names = listed if request.behavior else sorted({*listed, *scene.behaviors})
        if file is not None and not file.has_defaults:
            _check_listed(file.path, listed, names)
        if len(names) == 1:
            return start(names[0], first.out, display)

        if repeated is not None:
            raise InputError(
                f"--seeds repeats one run, and the game has the behaviours {', '.join(names)}. "
                f"Choose one with {set_flag('behavior', names[0])}, or train each --seed by itself."
            )
        _check_room(first, names, force, request.inputs)
        if first.out is None:
            free = outputs.in_runs(registry.name_of(first.algo or "game"))
            out = stack.enter_context(outputs.first_free(free, outputs.PLAIN_FOLDER)).path
        else:
            out = files.as_path(first.out)
        jobs = {n: functools.partial(start, n, out / stored.folder_name(n)) for n in names}
        return _together(scene, jobs, display, out, first.trunk.name)


def resume(
    path: Path,
    changes: Mapping[str, Any],
    display: Display,
    callback: Any,
    make_cluster: ClusterFactory,
    trust: bool,
) -> Run | list[Run]:
    """One run, beside which the others of its game only act; or all those in a folder."""

    def go_on(run: Path, display: Display) -> Run:
        return resuming.resume(run, changes, display, callback, make_cluster, trust, scene=scene)

    trunk = combine(changes).get("trunk", {}).get("name")
    with Scene(Notices(display.warn, display.note)) as scene:
        if (env := stored.game_of(path)) is None:
            runs = stored.runs_in(path)
            for run in runs.values():
                players.set_parameters(scene, run)
            jobs = {name: functools.partial(go_on, run) for name, run in runs.items()}
            return _together(scene, jobs, display, path, trunk)
        if others := stored.beside(path):
            scene.join(env.game["behavior"])
        with players.accompanied(scene, others, display, trunk, trust):
            return go_on(path, display)


def _together(
    scene: Scene, jobs: Mapping[str, players.Job], display: Display, out: Path, trunk: Any
) -> list[Run]:
    try:
        return players.train_together(scene, jobs, display, trunk)
    except BaseException:
        if stored.runs_in(out):
            display.note(f"To go on with all the behaviours: tutelage resume {quoted(out)}")
        raise


def _game(settings: Settings) -> GameSettings:
    return GameSettings.of(settings.env.for_game(seed=settings.seed).game)


def _check_room(settings: Settings, names: list[str], force: bool, inputs: list[Path]) -> None:
    if settings.workers and len(names) > 1:
        raise InputError(
            f"Workers collect for one behaviour, and there are {', '.join(names)}. Set envs=N for "
            f"several copies without workers, or choose one with {set_flag('behavior', names[0])}."
        )
    if settings.out is not None:
        out = files.as_path(settings.out)
        inside = [out / stored.folder_name(name) for name in names if len(names) > 1]
        for folder in [out, *inside]:
            with outputs.Output(folder, RUN, force) as output:
                outputs.reading(inputs)
                if inside and folder == out and output.old:
                    raise InputError(
                        f"{out} holds a single run, and this game needs a folder for each of its "
                        "behaviours. Choose another --out."
                    )


def _check_listed(path: Path, listed: list[str], names: list[str]) -> None:
    for name in (name for name in names if name not in listed):
        raise InputError(
            f"The game has the behaviour '{name}', and {path} lists only {', '.join(listed)}. "
            "Add or correct it there, or set its Behavior Type to Inference Only. To let its "
            f"agents stand still, pass {set_flag('behavior', listed[0])}."
        )
