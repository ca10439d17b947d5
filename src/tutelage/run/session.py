"""Starting a run, and seeing it through."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tutelage.config.settings import Settings
from tutelage.core.errors import RunError
from tutelage.data.checks.comparable import best_reward_mean, why_incomparable
from tutelage.data.process.stretch import is_process
from tutelage.envs.rules import rules_of
from tutelage.envs.unity.scene import Scene
from tutelage.judge.plant.verdict import Contender, Judgement, judge
from tutelage.nets.trained import Trained
from tutelage.run import plan, presets, stages
from tutelage.run.assembly import Assembly
from tutelage.run.games import model
from tutelage.run.handover import Handover
from tutelage.run.improving import advice
from tutelage.run.improving import start as improving_start
from tutelage.run.resources import ClusterFactory, Resources
from tutelage.run.result import Run
from tutelage.store import loggers
from tutelage.store.checkpoints import Checkpoint
from tutelage.store.device import device, use_compile_cache
from tutelage.store.folder import RUN, RunFolder
from tutelage.store.layout import GAME_MODEL, TENSORBOARD
from tutelage.store.trust import StoredConfig
from tutelage.system import files, outputs, stopping
from tutelage.system.display import Display
from tutelage.system.outputs import Output
from tutelage.system.work_folder import WorkFolder
from tutelage.training.loop import Clock, Loop, Stop
from tutelage.training.online import OnlineDriver
from tutelage.training.stage import Place, Stage
from tutelage.training.verdict import Verdict


def start(
    settings: Settings,
    force: bool,
    display: Display,
    callback: Any,
    make_cluster: ClusterFactory,
    inputs: Sequence[Path] = (),
    scene: Scene | None = None,
) -> Run:
    """`inputs` are files that have been read already, such as the configuration."""
    use_compile_cache()
    with ExitStack() as stack:

        def claim(named: Settings) -> tuple[Output, RunFolder]:
            if settings.out is None:
                choice = outputs.first_free(outputs.in_runs(plan.name_of(named)), RUN)
                output = stack.enter_context(choice)
            else:
                output = stack.enter_context(Output(files.as_path(settings.out), RUN, force))
            return output, stack.enter_context(_announced(output, settings, inputs))

        # With neither `out` nor `algo`, the folder has no name until the data has been read.
        claimed = None if settings.out is None and settings.algo is None else claim(settings)
        resources = Resources(settings, display, stack, make_cluster, scene)
        expanded = presets.expand(settings, resources)
        output, folder = claimed or claim(expanded)
        session = Session(expanded, resources, callback, resumed=None)
        output.stop_protecting()
        if len(session.stages) > 1:
            display.note(f"The plan:\n{stages.describe(session.stages)}")
        for notice in folder.work.notices():
            display.note(notice)
        folder.begin(session.settings, resources.fitted)
        return session.train(folder, own=True)


@contextmanager
def _announced(output: Output, settings: Settings, inputs: Sequence[Path]) -> Iterator[RunFolder]:
    """A run that is refused leaves nothing. One that replaces another leaves no mark until it is
    sure to begin, since that takes the place of any earlier attempt."""
    folder, fresh = RunFolder(WorkFolder.new(output)), not output.old
    outputs.reading(inputs)
    if not folder.work.replacing:
        folder.announce(settings)
    try:
        yield folder
    except Exception:
        if fresh:
            folder.withdraw()
        raise


class Session:
    """The stages that are still to come. Each later one is assembled at once, from an untrained
    policy, so that whatever it would refuse is refused now; and again when its turn comes."""

    def __init__(
        self, settings: Settings, resources: Resources, callback: Any, resumed: Checkpoint | None
    ) -> None:
        self._resources, self._display, self._resumed = resources, resources.display, resumed
        self._game = resources.game
        self._callbacks = [] if callback is None else [loggers.calling(callback)]
        if settings.tensorboard:
            loggers.check_tensorboard()
        self.stages, self._counted = stages.split(settings), False
        """Settled as they are assembled. Until the last is `_counted`, its steps are the run's."""
        first = Place(of=len(self.stages)) if resumed is None else place_of(resumed)
        self.current = rehearsed = self._assemble(first, resumed)
        while not (place := rehearsed.stage.place).is_last:
            rehearsed = self._assemble(place.after(0, 0), rehearsed.handover())
        if rehearsed is not self.current and plan.is_online(self.current.stage.settings):
            self.current = self._assemble(first, resumed)  # Its environments may be closed.
        if settings.workers and resources.cluster is not None and not resources.cluster.used:
            self._display.warn(
                "The workers have nothing to do: they only collect for an online learner, or read "
                "a Source that asks for its worker_index. Leave `workers` out."
            )

    @property
    def settings(self) -> Settings:
        """The settings of the whole run, with every value filled in."""
        return stages.join(self.stages)

    def train(self, folder: RunFolder, own: bool) -> Run:
        """A run that is the user's `own` stays so, whatever links they have put in its folder."""
        if own and StoredConfig(folder.work.path).links:
            StoredConfig(folder.work.path, trust=True)
        self._display.note(f"Training on the {device()}.")
        clock, resumed, inherited = Clock(), self._resumed, dict[str, float]()
        first = improving_start.name_of(self.stages)
        while True:
            stage = self.current.stage
            loop = Loop(stage, folder, self._display, clock)
            loop.inherit(inherited)
            if resumed is not None:
                loop.restore(resumed)
            elif first == improving_start.GIVEN and stage.place.number == 1:
                loop.save()  # A folder that held the start alone could not be resumed.
                folder.write(functools.partial(improving_start.keep, self.current.earlier))
            loop.verdict = self._verdict(stage, folder, first)
            stopped = "steps" if loop.is_over else self._run(loop, stage, folder)
            reached = stage.place.after(stage.driver.updates, stage.driver.env_steps)
            if stage.place.is_last or stopped != "steps":
                judgement = self._judged(loop.trained, stage.settings)
                exported = self._game is not None and model.save(
                    loop.trained, folder, self._display
                )
                folder.work.complete()
                run = self._result(loop, stage, reached, stopped, folder)
                run = dataclasses.replace(run, judgement=judgement)
                if self._game is not None:
                    left = run.path / GAME_MODEL if exported else None
                    run = dataclasses.replace(run, behavior=self._game.behavior.name, model=left)
                self._display.note(str(run))
                return run
            if stage.evaluations is not None and (found := stage.evaluations.latest):
                success = f"success {found.success_text}, return " if found.successes else ""
                self._display.note(f"After stage {stage.place.number}: {success}{found}")
            inherited = {} if stage.evaluations is None else stage.evaluations.standing
            self.current, resumed = self._assemble(reached, self.current.handover()), None

    def _verdict(self, stage: Stage, folder: RunFolder, first: str | None) -> Verdict | None:
        evaluator, driver = self._resources.evaluator, stage.driver
        if not (stage.place.is_last and evaluator and first):
            return None
        if not improving_start.is_kept(folder.work.path, first):
            return None
        return Verdict(
            evaluator,
            stage.settings,
            lambda: Checkpoint.find(folder.work.path, first).policy(stage.settings.trunk.name),
            lambda: isinstance(driver, OnlineDriver) and driver.success_forfeits_reward,
        )

    def _judged(self, trained: Trained, settings: Settings) -> Judgement | None:
        if (plant := self._resources.fitted) is None or settings.estimate.model is False:
            return None
        return judge(plant, Contender(trained), None, settings.seed, settings.estimate.discount)

    def _assemble(self, place: Place, start: Checkpoint | Handover | None) -> Assembly:
        settings = self.stages[place.number - 1]
        if place.is_last and not self._counted:
            settings, self._counted = stages.own_steps(settings, self.stages[:-1]), True
        assembly = Assembly(settings, self._resources, place, start)
        self.stages[place.number - 1] = assembly.stage.settings
        return assembly

    def _run(self, loop: Loop, stage: Stage, folder: RunFolder) -> Stop:
        with ExitStack() as stack:
            listeners = list(self._callbacks)
            if stage.settings.tensorboard:
                events = folder.work.path / TENSORBOARD / (stage.place.name or "")
                board = stack.enter_context(loggers.tensorboard(events, stage.driver.steps))
                listeners.insert(0, board)
            try:
                return loop.run(listeners)
            except RunError as error:
                if self._game is None:
                    raise
                model.save(loop.trained, folder, self._display)  # Many end a run by leaving Play.
                go_on = f"To go on from there: {folder.work.resume_command}"
                raise RunError(f"{error} {go_on}") from error.__cause__
            except KeyboardInterrupt:
                # Trainer files often ask for more steps than anyone waits for.
                if self._game is not None and not stopping.is_forced():
                    model.save(loop.trained, folder, self._display)
                command = folder.work.resume_command
                at = f" of stage {stage.place.number}" if stage.place.of > 1 else ""
                self._display.note(
                    f"Interrupted. To go on from step {loop.saved_steps:,}{at}: {command}"
                )
                raise

    def _result(
        self, loop: Loop, stage: Stage, reached: Place, stopped: str, folder: RunFolder
    ) -> Run:
        remedy = "Give the run more --steps." if stopped == "steps" else "Resume it to go on."
        if stage.driver.updates == 0:
            what = "The run" if stage.place.updates == 0 else "The stage"
            self._display.warn(f"{what} ended before its first update. {remedy}")
        unchanged = stage.settings.guard.get("episodes") and not loop.metrics.get(
            "guard/promotions"
        )
        if unchanged and loop.improvement is None:
            self._display.note(
                f"No new policy has won a trial, so the starting one is still deployed. {remedy}"
            )
        recordings, env = self._resources.recordings, self._resources.eval_env
        if env is not None and "eval/success_rate" not in loop.metrics:
            env.check_success_key()
        returns = best_reward = incomparable = None
        if recordings is not None:
            if env is not None:
                incomparable = why_incomparable(recordings.dataset, rules_of(env).time_limit)
            if is_process(recordings.dataset):
                incomparable = "they are stretches of a continuous process, of any length"
            returns = None if incomparable else recordings.dataset.returns
            best_reward = best_reward_mean(recordings.dataset)
        return Run(
            path=folder.work.shown,
            updates=reached.updates,
            env_steps=reached.env_steps,
            seconds=loop.seconds,
            stopped=stopped,
            evaluation=None if stage.evaluations is None else stage.evaluations.latest,
            demonstration_return=None if returns is None else float(returns.mean()),
            metrics=loop.metrics,
            warnings=tuple(self._display.warnings),
            demonstration_best_reward=best_reward,
            incomparable=incomparable,
            improvement=loop.improvement,
            advice=advice.of(
                loop.improvement, stage.settings, stopped, improving_start.name_of(self.stages)
            ),
        )


def place_of(checkpoint: Checkpoint) -> Place:
    return Place(*map(int, checkpoint.record["resume"]["place"]))
