"""What a run's configuration points to: its demonstrations, its policy and its environment.

The run may be a stranger's, so no code that it names is run unless the user names it again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tutelage.core import registry
from tutelage.core.errors import InputError
from tutelage.data.dataset import Dataset, join
from tutelage.data.sources import Context, is_path, open_files, read_source
from tutelage.envs.make import EnvSettings
from tutelage.nets.trained import Trained
from tutelage.reporting.runs import Run
from tutelage.run.checkpoints import Checkpoint
from tutelage.run.settings import DataSettings, SourceSettings, combine, entries_in, to_settings

MAX_STEPS = 100_000
"""Read from a Source that may be endless, or from files that are too large to hold."""


@dataclass(frozen=True)
class Belongings:
    given: Mapping[str, Any]
    """The user's own `env`, `data` and `action_units`, which are laid over each run's."""
    trunk: Any = None
    _read: dict[str, Dataset] = field(default_factory=dict)

    def policy(self, run: Run) -> Trained:
        own = run.section("trunk").get("name") is not None
        return Checkpoint.find(run.path).policy(self.trunk if own else None)

    def units(self, run: Run) -> Any:
        return self.given.get("action_units") or _owner_of_data(run).get("action_units")

    def demonstrations(self, run: Run) -> Dataset | None:
        """Runs with the same data get the same object."""
        given = self.given.get("data", {})
        data = to_settings(combine({"data": _owner_of_data(run).get("data")}, {"data": given})).data
        if not data.sources:
            return None
        for entry in data.each() if "sources" not in given else ():
            if not is_path(entry.source):
                raise InputError(
                    f"Its data comes from the code {entry.source}, which a report does not run "
                    f"unasked. If you trust it, pass --set data={entry.source}."
                )
        key = repr([pair for pair in run.settings.items() if _about_data(pair[0])])
        key = repr(data.options) if "sources" in given else key
        if key not in self._read:
            self._read[key] = _read(data)
        return self._read[key]

    def env(self, run: Run) -> EnvSettings | None:
        """A registered id is safe, and so are Gymnasium's own wrappers. A keyword that is text
        may name a file to write, or a plugin to load."""
        stored, given = run.section("env"), self.given.get("env", {})
        if given.get("id", stored.get("id")) != stored.get("id"):
            stored = {}
        env = to_settings(combine({"env": stored}, {"env": given})).env
        if env.id is None:
            return None
        if "id" not in given and (":" in env.name or env.name.startswith(registry.UNNAMED)):
            raise InputError(
                f"Its environment is the code {env.name}, which a report does not run unasked. "
                "If you trust it, name it with --env."
            )
        unasked = {
            f"env.kwargs.{key}": value
            for key, value in env.kwargs.items()
            if key not in given.get("kwargs", {}) and key != "render_mode" and _has_text(value)
        }
        if "wrappers" not in given and not all(map(_is_harmless, env.wrappers)):
            unasked["env.wrappers"] = env.wrappers
        for key, value in unasked.items():
            raise InputError(
                f"Its {key} is {value!r}, which may name code or files. If you trust it, give it "
                f"again with --set {key}=VALUE."
            )
        return env


def _owner_of_data(run: Run) -> Mapping[str, Any]:
    """The settings of the run itself or else of the first loss or reward that has data."""
    owners = (each for each in [run.config, *entries_in(run.config)] if isinstance(each, dict))
    return next((owner for owner in owners if owner.get("data", {}).get("sources")), run.config)


def _about_data(key: str) -> bool:
    return "data.sources" in key or "data.options" in key


def _read(data: DataSettings) -> Dataset:
    try:
        return join(list(map(_some_of, data.each())))
    except InputError as error:
        raise InputError(f"{error} If the data has moved, pass --set data=PATH.") from None


def _some_of(entry: SourceSettings) -> Dataset:
    context = Context(entry.options)
    if not is_path(entry.source):
        return read_source(entry.source, context, MAX_STEPS)
    opened = open_files(entry.source, context, None)
    return opened if isinstance(opened, Dataset) else opened.gather(MAX_STEPS)


def _is_harmless(wrapper: Any) -> bool:
    keywords = dict(wrapper) if isinstance(wrapper, dict) else {"name": wrapper}
    return str(keywords.pop("name", None)).isidentifier() and not _has_text(keywords)


def _has_text(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_text, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, int | float | None)
