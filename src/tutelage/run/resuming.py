"""Going on with a run: what may change, whose run it is, and whether its data is the same.

Resuming is refused if the data has changed, unless you name that data again, as in
`--set data=PATH` or `--set losses.cloning.data=PATH`. No other setting skips the check. It
compares:

- every value of data that is held in memory, also of held-out and thinned steps;
- every byte of streamed files;
- every episode that the run has taken from a streamed Source. A live Source differs each time, so
  it must be named again.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeGuard

from tutelage.buffers.datasets import OWN
from tutelage.config.combining import combine, entries_in, stages_in, to_settings
from tutelage.config.references import Reference
from tutelage.config.settings import OF_ENTRIES, Settings
from tutelage.config.text import is_unnamed, leaves
from tutelage.core import fields, registry
from tutelage.core.errors import InputError, TutelageError
from tutelage.data.formats.detect import find_files
from tutelage.envs.unity.scene import Scene
from tutelage.judge.improvement import Improvement
from tutelage.plant import storing
from tutelage.run import plan, presets, rewards
from tutelage.run.resources import ClusterFactory, Resources
from tutelage.run.result import Run
from tutelage.run.session import Session, place_of
from tutelage.store import checkpoint_manager, experience
from tutelage.store.arrays import reading
from tutelage.store.checkpoints import Checkpoint
from tutelage.store.device import use_compile_cache
from tutelage.store.folder import RUN, RunFolder
from tutelage.store.trust import StoredConfig
from tutelage.system import swap
from tutelage.system.display import Display
from tutelage.system.work_folder import WorkFolder

FIXED = (
    "algo", "offline", "init", "seed", "envs", "action_units", "action_bounds", "out",
    "learner.hidden", "learner.activation", "learner.layer_norm", "learner.critic_activation",
    "learner.width", "learner.blocks", "learner.proposals", "learner.spread",
    "learner.reward_scale", "learner.reward_offset", "learner.learn_entropy_weight",
    "explore.name", "trunk.options", "trunk.encoder", "trunk.shared", "trunk.frozen", "policy",
    "guard.episodes", "guard.by", "guard.careful", "success_bonus", "env.game.behavior",
    "model", "estimate.baseline_rows",
)  # fmt: skip
"""Settings that a run cannot change once it has begun."""


def resume(
    path: Path,
    changes: Mapping[str, Any],
    display: Display,
    callback: Any,
    make_cluster: ClusterFactory,
    trust: bool = False,
    vouched: Mapping[str, Any] | None = None,
    scene: Scene | None = None,
) -> Run:
    """What the settings `vouched` refer to counts as named by the user."""
    changes = combine(changes)
    swap.settle(path)
    if not RUN.is_unbegun(path):
        Checkpoint.find(path)  # Before claiming, which would make the folder.
    use_compile_cache()
    with WorkFolder.reopened(path, RUN) as work:
        folder, config = RunFolder(work), StoredConfig(path, trust)
        checkpoint = None if RUN.is_unbegun(path) else Checkpoint.find(path)
        config.check_links()
        if config.stored.get("format") == 1:
            _go_on_as_in_format_1(config.values)
        changes = _in_stored_form(changes, config.values)
        values = _laid_over(config.values, changes, path)
        unvouched = config.unvouched(values, combine(vouched or {}, changes))
        resuming = _Resuming(folder, config, changes, display, make_cluster, scene)
        outside = resuming.check_trust(unvouched, checkpoint)
        for notice in work.notices():
            display.note(notice)
        folder.clear_leftovers()
        settings = to_settings(values)
        if checkpoint is not None:
            _check_changes(config.values, changes)
            if (finished := resuming.finished(settings, checkpoint)) is not None:
                return finished
            resuming.check_data_as_it_was_read(checkpoint, outside)
        with ExitStack() as stack:
            resources = Resources(settings, display, stack, make_cluster, scene, checkpoint)
            settings = settings if checkpoint else presets.expand(settings, resources)
            session = Session(settings, resources, callback, checkpoint)
            if checkpoint is not None:
                resuming.restore(session, checkpoint, compare=not resuming.reads_otherwise)
            elif (plant := resources.fitted) is not None:
                folder.write(lambda run: storing.save(plant, run))
            folder.rewrite_config(session.settings, config.mark if unvouched else None)
            return session.train(folder, own=not unvouched)


class _Resuming:
    def __init__(
        self,
        folder: RunFolder,
        config: StoredConfig,
        changes: Mapping[str, Any],
        display: Display,
        make_cluster: ClusterFactory,
        scene: Scene | None,
    ) -> None:
        self._scene = scene
        self._folder, self._config, self._changes = folder, config, changes
        self._display, self._make_cluster, self._path = display, make_cluster, config.folder
        data = dict(_data_sections(changes))
        self._named_again = {name for name, section in data.items() if "sources" in section}
        self.reads_otherwise = any(
            section.keys() - {"turnover"}
            for name, section in data.items()
            if name not in self._named_again
        )
        """Whether some data is to be read in another way, which changes its fingerprint too."""

    def check_trust(
        self, unvouched: list[Reference], checkpoint: Checkpoint | None
    ) -> list[Reference]:
        """Gives the outside files that may be opened though nobody has vouched for them. A run of
        the first release has no mark, so it goes on if they prove to be what it was trained on."""
        used = [each for each in unvouched if not (checkpoint and each.setting == "init")]
        outside = [each for each in used if each.kind == "file"]
        self._config.refuse(each for each in used if each.kind == "code")
        if self._config.mark or checkpoint is None:
            self._config.refuse(outside)
        return outside

    def finished(self, settings: Settings, checkpoint: Checkpoint) -> Run | None:
        """The result of a run that has nothing left to do."""
        record, path, online = checkpoint.record, self._path, plan.is_online(settings)
        with reading(checkpoint.folder):
            place, due = place_of(checkpoint), record["resume"].get("due")
            done = record["env_steps" if online else "updates"]
            counts = [record[key] for key in ("updates", "env_steps", "seconds")]
        if len(settings.stages or ()) + 1 != place.of:
            raise InputError("A run cannot change its number of stages. Train a new one.")
        if "steps" in self._changes and (settings.steps or 0) < done:
            raise InputError(
                f"{path} has made {done:,} steps already, and --steps is the run's total. "
                "Give a larger number."
            )
        if not place.is_last or (settings.steps or 0) > done or due:
            return None
        # A kill may have come between the last checkpoint and what follows it.
        with reading(checkpoint.folder):
            self._folder.write(
                lambda run: checkpoint_manager.prune(run, record["resume"], place.name)
            )
        if settings.record:
            self._folder.write(lambda run: experience.end_at(run, record["env_steps"]))
        self._folder.work.complete()
        path = self._folder.work.shown
        self._display.note(f"{path} has made its {done:,} steps. Give a larger --steps to go on.")
        return dataclasses.replace(
            Run(path, *counts), improvement=Improvement.stored(checkpoint.improvement)
        )

    def check_data_as_it_was_read(self, checkpoint: Checkpoint, outside: list[Reference]) -> None:
        """Assemble the run with its old ways of reading, only to compare its data. Nothing of a
        file that nobody has vouched for is shown before that."""
        if not (self.reads_otherwise or outside):
            return
        stored = dict(leaves(self._config.values))
        needed = {
            key: value
            for key, value in leaves(self._changes)
            if _table_of(key) in (None, *self._named_again) or is_unnamed(stored.get(key))
        }
        settings = to_settings(_laid_over(self._config.values, needed, self._path))
        with ExitStack() as stack, self._unquoted(outside):
            resources = Resources(
                settings, _Mute(), stack, self._make_cluster, self._scene, checkpoint
            )
            self.restore(Session(settings, resources, None, checkpoint), checkpoint, compare=True)

    def restore(self, session: Session, checkpoint: Checkpoint, compare: bool) -> None:
        stage = session.current.stage
        try:
            stage.driver.state = checkpoint.state(stage.driver.state)
        except InputError:
            if compare:  # Other data may well have made other networks.
                self._compare(session, checkpoint)
            raise
        if compare:
            self._compare(session, checkpoint)

    def _compare(self, session: Session, checkpoint: Checkpoint) -> None:
        with reading(checkpoint.folder):
            changed = session.current.datasets.changed(checkpoint.record["resume"])
        for name in sorted(changed - self._named_again):
            raise _Changed(
                f"The data of {self._path} has changed since it was trained. Restore it, or accept "
                f"the change by naming the data again: --set {self._key_of(name)}=PATH."
            )

    def _key_of(self, table: str) -> str:
        sections = [key for key in OF_ENTRIES if table in self._config.values.get(key, {})]
        return f"{sections[0]}.{table}.data" if sections else "data"

    @contextmanager
    def _unquoted(self, outside: list[Reference]) -> Iterator[None]:
        for each in outside:
            if each.setting.endswith("data"):
                find_files(each.text)  # That one is missing can be said.
        try:
            yield
        except TutelageError as error:
            if not outside or isinstance(error, _Changed):
                raise
            raise InputError(
                f"{self._path} cannot go on with these settings and with {outside[0].text}, which "
                "it names. The cause may quote that file, and the run is not known to be your own. "
                "If you trust it, pass --trust once (trust=True in Python) to see the cause."
            ) from None


class _Changed(InputError):
    pass


class _Mute(Display):
    def __init__(self) -> None:
        super().__init__(quiet=True)

    def warn(self, text: str) -> None:
        pass


def _in_stored_form(changes: dict[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """A run stores its last stage at the top level, though it may have been given in the list."""
    given = changes.get("stages")
    if not _are_stages(given, len(stages_in(stored))):
        return changes
    last = {key: value for key, value in combine(given[-1]).items() if key != "steps"}
    return combine(last, changes, {"stages": given[:-1]})


def _laid_over(stored: Mapping[str, Any], changes: Mapping[str, Any], out: Path) -> dict[str, Any]:
    """Stages that are given again keep all else that the run has settled for them. That is no part
    of the `changes`, for which the user vouches."""
    values, before = combine(stored, changes, {"out": out}), stages_in(stored)[:-1]
    if _are_stages(given := changes.get("stages"), len(before)):
        values["stages"] = list(map(combine, before, given))
    return values


def _are_stages(given: object, count: int) -> TypeGuard[list[Mapping[str, Any]]]:
    return (
        isinstance(given, list)
        and len(given) == count
        and all(isinstance(each, Mapping) for each in given)
    )


def _data_sections(values: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The data of the run, and of each loss and reward, under the name of its table."""
    if "data" in values:
        yield OWN, values["data"]
    for stage in map(combine, stages_in(values)):
        for section in OF_ENTRIES:
            entries = stage.get(section)
            for name, entry in entries.items() if isinstance(entries, Mapping) else ():
                if "data" in entry:
                    yield name, entry["data"]


def _go_on_as_in_format_1(values: Mapping[str, Any]) -> None:
    """It mended no ends and left no steps or wrappers out, and a run goes on as it began."""
    if isinstance(env := values.get("env"), dict):
        env.setdefault("keep_normalizers", "all")
    for owner in [values, *entries_in(values)]:
        if isinstance(data := owner.get("data"), dict):
            data["mend_ends"] = data["skip_idle"] = False


def _table_of(key: str) -> str | None:
    """The table of whose data this is a setting, if any."""
    first, *others = key.split(".")
    return OWN if first == "data" else others[0] if others[1:2] == ["data"] else None


def _check_changes(before: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
    after = combine(before, changes)
    keys = ("from", *rewards.FIXED)
    of_rewards = [f"rewards.{name}.{key}" for name in before.get("rewards", {}) for key in keys]
    for name in (*FIXED, *of_rewards):
        old: Any = before
        new: Any = after
        for key in name.split("."):
            old, new = (side.get(key) if isinstance(side, Mapping) else None for side in (old, new))
        if name == "algo" and not registry.is_ours("learner", old):
            continue  # A user's class may have moved. Its state must still fit.
        if old != fields.dump(new) and registry.UNNAMED not in str(old):
            raise InputError(f"A run cannot change '{name}' once it has begun. Train a new one.")
