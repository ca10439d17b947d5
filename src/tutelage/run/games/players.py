"""Several behaviours in one game, each in a thread. A policy that is not in training goes on
acting, since the others' episodes may depend on its agents.

The run trains the behaviours that the game shows at first, and those of the trainer file that
appear while another is still training. A behaviour that has made its steps goes on acting until the
others have too. The JSON then has `runs`, with one result for each behaviour.

No behaviour may reset a game that it shares, since that would cut the episodes of the others. So
`require_reset` in a curriculum does nothing there, and an episode that was already under way is
learned from, but its return is not counted. All lessons of one parameter must follow the same
behaviour.
"""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from tutelage.core.errors import InputError
from tutelage.core.words import some_of
from tutelage.envs.episodes import turns
from tutelage.envs.make import EnvSettings
from tutelage.envs.notices import Notices
from tutelage.envs.stepper import Stepper
from tutelage.envs.unity.connection import POLL_SECONDS
from tutelage.envs.unity.parameters import Curriculum
from tutelage.envs.unity.scene import Absent, Scene
from tutelage.envs.unity.settings import GameSettings
from tutelage.judge.greedy import check_fits_env, greedy_controller
from tutelage.nets.trained import Trained
from tutelage.run.games import stored
from tutelage.run.result import Run
from tutelage.store.checkpoints import Checkpoint
from tutelage.store.folder import RUN
from tutelage.store.trust import policy_of
from tutelage.system import stopping
from tutelage.system.display import Aside, Display

Job: TypeAlias = Callable[[Display], Run]

FOR_EVER = 2**31


def train_together(
    scene: Scene, jobs: Mapping[str, Job], display: Display, trunk: Any = None
) -> list[Run]:
    """If one fails, all are saved and stop. One whose agents never come is left out."""
    results: dict[str, Future[Run | None]] = {name: Future() for name in jobs}

    def train(name: str) -> None:
        try:
            run = jobs[name](Aside(display, scene.halted, name))
        except Absent:
            display.warn(f"The game never showed the behaviour '{name}', so it was not trained.")
            results[name].set_result(None)
            return
        except BaseException as error:
            results[name].set_exception(error)
            raise
        scene.join(name, awaited=False)
        results[name].set_result(run)
        _act(scene, name, policy_of(Checkpoint.find(run.path), trunk, trust=False))

    for name in jobs:
        scene.join(name)
    with _threads(scene, dict.fromkeys(jobs, train)):
        while wait(results.values(), POLL_SECONDS, FIRST_EXCEPTION).not_done:
            if scene.halted.is_set():
                break
    if not (runs := [run for result in results.values() if (run := result.result())]):
        raise InputError(f"The game has none of the behaviours {some_of(list(jobs))}. Check them.")
    return runs


@contextmanager
def accompanied(
    scene: Scene, runs: Mapping[str, Path], display: Display, trunk: Any, trust: bool
) -> Iterator[None]:
    """Meanwhile the last policies of these runs control their behaviours. Any other behaviour that
    is to act must have joined the scene."""
    policies = {name: policy_of(Checkpoint.find(run), trunk, trust) for name, run in runs.items()}
    for name, run in runs.items():
        set_parameters(scene, run)
        scene.join(name, awaited=False)
        display.note(f"The behaviour '{name}' acts by the last policy of its own run, {run.name}.")
    with _threads(scene, dict.fromkeys(runs, lambda name: _act(scene, name, policies[name]))):
        yield


def set_parameters(scene: Scene, run: Path) -> None:
    """The environment parameters of a stored run, at the lessons that it has reached."""
    if (env := stored.game_of(run)) is not None:
        env = stored.as_reached(env, 0, None if RUN.is_unbegun(run) else Checkpoint.find(run))
        scene.set_parameters(Curriculum(GameSettings.of(env.game)).values)


@contextmanager
def _threads(scene: Scene, work: Mapping[str, Callable[[str], None]]) -> Iterator[None]:
    """They are stopped when the block ends. A failure in one stops all, and is raised here."""
    failures: list[Exception] = []

    def guarded(name: str) -> None:
        try:
            work[name](name)
        except KeyboardInterrupt:
            scene.halted.set()
        except Exception as error:
            failures.append(error)
            scene.halted.set()
        finally:
            scene.leave(name)

    threads = ThreadPoolExecutor(max(1, len(work)))
    try:
        threads.map(guarded, work)
        yield
    except KeyboardInterrupt:
        if not failures or stopping.is_requested():
            raise
    finally:
        scene.halted.set()
        with stopping.held():  # Each is saving.
            threads.shutdown()
    if failures:
        raise failures[0]


def _act(scene: Scene, name: str, trained: Trained) -> None:
    scene.wait_for(name)
    env = EnvSettings(scene.name, game={"behavior": name})
    stepper = Stepper(env, notices=Notices(), scene=scene)
    check_fits_env(trained.blueprint, stepper)
    for _ in turns(stepper, greedy_controller(trained), FOR_EVER, seed=0):
        pass
