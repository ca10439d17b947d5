"""Training, resuming and loading."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from tutelage.api.configuring import Request
from tutelage.api.keywords import PathLike, given
from tutelage.cluster.connection import require_ray
from tutelage.config.combining import to_settings
from tutelage.config.settings import CONFIG, Settings
from tutelage.core.errors import InputError
from tutelage.run.result import Run
from tutelage.store.trust import policy_of
from tutelage.system import shortages, stopping
from tutelage.system.display import Display
from tutelage.system.files import as_path

if TYPE_CHECKING:
    from tutelage.nets.policy import Policy
    from tutelage.parts.side_losses import Owned
    from tutelage.run.resources import Cluster


Callback: TypeAlias = Callable[[dict[str, float]], object]

MAX_SEEDS = 1000


@stopping.heeded()
@shortages.explained()
def train(
    config: PathLike | Mapping[str, Any] | None = None,
    *,
    algo: Any = None,
    data: Any = None,
    env: Any = None,
    init: PathLike | None = None,
    trunk: Any = None,
    losses: Mapping[str, Any] | None = None,
    rewards: Mapping[str, Any] | None = None,
    explore: Any = None,
    expert: Any = None,
    steps: int | None = None,
    stop_at_return: float | None = None,
    action_units: str | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    callback: Callback | None = None,
    trust: bool = False,
    force: bool = False,
    quiet: bool = False,
) -> Run | list[Run]:
    """Train a policy, and save the run in the folder `out`.

    `config` is a YAML file or a mapping like one. The other keywords override it, and `settings`
    overrides them. On Ctrl-C, the run is saved before KeyboardInterrupt is raised. A Unity game
    with several behaviours gives a list of runs, each in a folder within `out`.

    `callback` is given each line of the log as a dict, and stops the run by returning True. `trust`
    is needed only if `config` is the `config.yaml` of a run that is not your own, and names code or
    files.
    """
    display = Display(quiet)
    keywords = given(
        algo=algo,
        data=data,
        env=env,
        init=init,
        trunk=trunk,
        losses=losses,
        rewards=rewards,
        explore=explore,
        expert=expert,
        steps=steps,
        stop_at_return=stop_at_return,
        action_units=action_units,
        seed=seed,
        out=out,
    )
    if (request := Request(config, keywords, settings, trust)).is_game:
        from tutelage.api import games

        return games.train(request, force, display, callback, _make_cluster)
    checked = request.settings(display)

    from tutelage.run import session

    return session.start(checked, force, display, callback, _make_cluster, request.inputs)


@stopping.heeded()
@shortages.explained()
def repeat(
    config: PathLike | Mapping[str, Any] | None = None,
    *,
    seeds: int | Sequence[int],
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
    force: bool = False,
    quiet: bool = False,
    **keywords: Any,
) -> list[Run]:
    """Train the same run with several seeds, as `tutelage train --seeds` does.

    `seeds` is a list of seeds, or how many to count up from `seed`. Each run is saved in
    `out/seed-N`. The other keywords are those of `train`, except for `callback`.
    """
    display = Display(quiet)
    request = Request(config, given(**keywords), settings, trust)
    checked = request.settings(None if request.is_game else display)
    listed = range(checked.seed, checked.seed + seeds) if isinstance(seeds, int) else seeds
    if not 0 < len(listed) <= MAX_SEEDS or len(set(listed)) < len(listed):
        raise InputError(f"seeds is {seeds}. Give from 1 to {MAX_SEEDS} different seeds.")
    listed = [to_settings({"seed": seed}).seed for seed in listed]

    from tutelage.api import games
    from tutelage.run import repeating, session

    def train_one(one: Settings, display: Display) -> Run:
        if request.is_game:
            return cast(Run, games.train(request, force, display, None, _make_cluster, one))
        return session.start(one, force, display, None, _make_cluster)

    return repeating.repeat(checked, listed, force, display, train_one, request.inputs)


@stopping.heeded()
@shortages.explained()
def resume(
    run: PathLike,
    *,
    steps: int | None = None,
    settings: Mapping[str, Any] | None = None,
    callback: Callback | None = None,
    trust: bool = False,
    quiet: bool = False,
) -> Run | list[Run] | dict[str, Any]:
    """Go on from a run's last checkpoint, until it has made `steps` in all.

    Parts that were given as Python objects are passed again in `settings`, as in
    `{"trunk": trunk}`. Given a sweep's folder, it goes on with the unfinished trials, and returns
    what `sweep` does. Given the folder of a game's behaviours, it goes on with them all, and
    returns their runs.
    """
    from tutelage.run import resuming
    from tutelage.run.games import stored
    from tutelage.sweeps.folder import is_sweep

    changes = {**given(steps=steps), **(settings or {})}
    if is_sweep(as_path(run)):
        from tutelage.sweeps import launch

        if callback is not None:
            raise InputError("A sweep's trials run in other processes. Leave the callback out.")
        return launch.resume(as_path(run), changes, Display(quiet), trust)
    path, display = as_path(run), Display(quiet)
    if stored.game_of(path) or (not (path / CONFIG).exists() and stored.runs_in(path)):
        from tutelage.api import games

        return games.resume(path, changes, display, callback, _make_cluster, trust)
    return resuming.resume(path, changes, display, callback, _make_cluster, trust)


def load(
    run: PathLike, checkpoint: str | int = "last", *, trunk: Any = None, trust: bool = False
) -> "Policy":
    """Load the policy of a run's "last" or "best" checkpoint, or of one that it kept at some step.

    Nothing that the run's files name is imported. So a trunk of your own must be given again,
    unless you `trust` the name that the run has for it.
    """
    from tutelage.nets.policy import Policy
    from tutelage.store.checkpoints import Checkpoint

    found = Checkpoint.find(path := as_path(run), checkpoint)
    return Policy(policy_of(found, trunk, trust) if trust else found.policy(trunk), path.absolute())


def load_loss(run: PathLike, name: str, loss: Any, *, trunk: Any = None) -> "Owned":
    """Load the `params` and `state` that the side loss `name` had at a run's last checkpoint.

    Nothing that the run's files name is imported, so the `loss` must be given again, and so must a
    trunk of your own. A class gets the settings that it had in the run.
    """
    from tutelage.run.losses import stored_loss

    return stored_loss(as_path(run), name, loss, trunk)


def _make_cluster(settings: Settings, display: Display, stack: ExitStack) -> "Cluster | None":
    if not settings.workers and settings.cluster.address is None:
        return None
    require_ray("workers=N" if settings.workers else "cluster.address")

    from tutelage.cluster.ray_cluster import RayCluster

    return RayCluster(settings, display, stack)
