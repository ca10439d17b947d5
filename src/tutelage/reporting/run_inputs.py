"""What a run's configuration points to: its demonstrations, its policy and its environment.

For [a run that is not your own](../runs.md#runs-of-other-people), the page leaves out whatever
needs its code or an outside file, with a note that says what to pass. Any text in `env.kwargs`
counts as a file here, since the environment may write to it or load it. If the data of your own run
has moved, pass `--set data=PATH`.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tutelage.config.combining import combine, entries_in, to_settings
from tutelage.config.settings import DataSettings, SourceSettings
from tutelage.core.errors import InputError, TutelageError
from tutelage.data.dataset import Dataset, join
from tutelage.data.resizing import Resizing
from tutelage.data.sources import Context, is_path, open_files, read_source
from tutelage.envs.make import EnvSettings
from tutelage.envs.rules import rules_of
from tutelage.envs.stepper import Stepper
from tutelage.envs.unity.settings import is_game
from tutelage.nets.trained import Trained
from tutelage.reporting.runs import Run
from tutelage.store.checkpoints import Checkpoint
from tutelage.store.trust import StoredConfig, policy_of

MAX_STEPS = 100_000
"""Read from a Source that may be endless, or from files that are too large to hold."""


@dataclass(frozen=True)
class RunInputs:
    given: Mapping[str, Any]
    """The user's own `env`, `data` and `action_units`, which are laid over each run's."""
    trunk: Any = None
    trust: bool = False
    _read: dict[str, Dataset] = field(default_factory=dict)

    def policy(self, run: Run) -> Trained:
        own = run.section("trunk").get("name") is not None
        return policy_of(Checkpoint.find(run.path), self.trunk if own else None, self.trust)

    def units(self, run: Run) -> Any:
        return self.given.get("action_units") or _owner_of_data(run).get("action_units")

    def demonstrations(self, run: Run) -> Dataset | None:
        """Runs with the same data get the same object."""
        given = self.given.get("data", {})
        used = combine({"data": _owner_of_data(run).get("data")}, {"data": given})
        if not (data := to_settings(used).data).sources:
            return None
        StoredConfig(run.path, self.trust).check(used, self.given)
        key = repr([pair for pair in run.settings.items() if _about_data(pair[0])])
        key = repr(data.options) if "sources" in given else key
        resizing = None
        with suppress(InputError):  # A run without checkpoints has its data to show all the same.
            resizing = Checkpoint.find(run.path).resizing
        if (key := f"{key} {resizing}") not in self._read:
            self._read[key] = _read(data, resizing)
        return self._read[key]

    def env(self, run: Run) -> EnvSettings | None:
        """Any keyword that is text may name a file to write, or a plugin to load."""
        stored, given = run.section("env"), self.given.get("env", {})
        if given.get("id", stored.get("id")) != stored.get("id"):
            stored = {}
        used = combine({"env": stored}, {"env": given})
        if (env := to_settings(used).env).id is None or is_game(env.id):  # A page starts no game.
            return None
        StoredConfig(run.path, self.trust).check(used, self.given, ("code", "file", "text"))
        return env

    def time_limit(self, run: Run) -> int | None:
        """The environment's own. Where that may not be made, or cannot be, it is the run's
        setting, and without one the error is raised."""
        try:
            if (env := self.env(run)) is None:
                return None
            with Stepper(env) as stepper:
                return rules_of(stepper).time_limit
        except TutelageError:
            keywords = run.section("env").get("kwargs")
            stated = keywords.get("max_episode_steps") if isinstance(keywords, dict) else None
            if isinstance(stated, int) and stated > 0:
                return stated
            raise


def _owner_of_data(run: Run) -> Mapping[str, Any]:
    """The settings of the run itself or else of the first loss or reward that has data."""
    owners = (each for each in [run.config, *entries_in(run.config)] if isinstance(each, dict))
    return next((owner for owner in owners if owner.get("data", {}).get("sources")), run.config)


def _about_data(key: str) -> bool:
    return "data.sources" in key or "data.options" in key


def _read(data: DataSettings, resizing: Resizing | None) -> Dataset:
    try:
        return join([_some_of(entry, resizing) for entry in data.each()])
    except InputError as error:
        raise InputError(f"{error} If the data has moved, pass --set data=PATH.") from None


def _some_of(entry: SourceSettings, resizing: Resizing | None) -> Dataset:
    context = Context(entry.options).with_resizing(entry.source, resizing)
    if not is_path(entry.source):
        return read_source(entry.source, context, MAX_STEPS)
    opened = open_files(entry.source, context, None)
    return opened if isinstance(opened, Dataset) else opened.gather(MAX_STEPS)
