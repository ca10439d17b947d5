"""Using a run's configuration, which may be a stranger's. Code that it names is imported, and files
outside it are opened, only if it is this user's own and unchanged, if the user has said that they
trust it, or if they name the same thing themselves.

Runs of version 0.1.0 have no signature. Their code needs `--trust`, and without it a report opens
none of their outside files. They resume with their outside data if that proves to be what they were
trained on, and nothing of it is shown before then.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tutelage.config.combining import as_config
from tutelage.config.references import Kind, Reference, references
from tutelage.config.settings import CONFIG
from tutelage.config.text import read_yaml
from tutelage.core import registry
from tutelage.core.errors import InputError
from tutelage.core.terminal import set_flag
from tutelage.store import layout, ownership
from tutelage.system import files

if TYPE_CHECKING:
    from tutelage.nets.trained import Trained
    from tutelage.store.checkpoints import Checkpoint

AGAIN = {"env.id": "name it with --env", "trunk.name": "name the trunk again with --trunk"}

BESIDE = {CONFIG: (layout.CHECKPOINTS, layout.METRICS), "sweep.yaml": ("results.json",)}
"""What shows that a configuration lies where it was stored."""

DOES = {"code": "names the code", "file": "names the outside file", "text": "holds the text"}


class StoredConfig:
    """The configuration in a folder, as `values`. With `trust`, it is trusted from now on."""

    def __init__(
        self, folder: Path, trust: bool = False, name: str = CONFIG, entries: Sequence[Path] = ()
    ) -> None:
        """`entries` are what the folder holds besides those of a run."""
        self._entries = entries
        self.folder, self.stored = folder, read_yaml(folder / name)
        self.values = as_config(self.stored, folder / name)
        self.mark = ownership.mark_of(self.stored)
        self._said = trust
        if trust:
            ownership.remember(self._with_links)

    @cached_property
    def is_trusted(self) -> bool:
        own = not self.links and ownership.is_own(self.stored)
        return self._said or own or ownership.is_remembered(self._with_links)

    @cached_property
    def links(self) -> dict[str, str]:
        """Those that lead out of the folder, from a place that the run reads or writes."""
        home = files.real(self.folder)
        named = [Path(each.text) for each in references(self.values) if each.kind == "file"]
        tops = (layout.CHECKPOINTS, layout.EXPERIENCE, layout.TENSORBOARD)
        used = [*layout.entries(home), *(home / top for top in tops if (home / top).is_symlink())]
        used += [home / entry.relative_to(self.folder) for entry in self._entries]
        used += [path for path in map(files.real, named) if path.is_relative_to(home)]
        links = [file for entry in used for file in files.within(entry) if file.is_symlink()]
        ends = {link: files.real(link) for link in sorted(links)}
        return {
            link.relative_to(home).as_posix(): str(end)
            for link, end in ends.items()
            if not end.is_relative_to(home)
        }

    def unvouched(self, used: Mapping[str, Any], given: Mapping[str, Any]) -> list[Reference]:
        """What the settings that are `used` refer to, apart from what the user has `given`."""
        found = [each for each in references(used) if not self._is_inside(each)]
        if not found or self.is_trusted:
            return []
        vouched = {each.target for each in references(given)}
        return [each for each in found if each.target not in vouched]

    def check(
        self,
        used: Mapping[str, Any],
        given: Mapping[str, Any],
        kinds: Collection[Kind] = ("code", "file"),
    ) -> None:
        self.refuse(each for each in self.unvouched(used, given) if each.kind in kinds)

    def check_to_repeat(self, used: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        """One of the first release has no mark of its owner, so it may name files."""
        self.check(used, given, ["code", "file"] if self.mark else ["code"])

    def refuse(self, found: Iterable[Reference]) -> None:
        for kind, setting, text in found:
            flag = set_flag(setting, text if setting == "data" else "VALUE")
            again = AGAIN.get(setting, f"give it again with {flag}")
            raise self.refusal(f"its setting {setting} {DOES[kind]} {text}", f", or {again}")

    def check_links(self) -> None:
        """For a command that writes in the folder, or shows what it holds."""
        if self.links and not self.is_trusted:
            link, end = next(iter(self.links.items()))
            raise self.refusal(f"its {link} is a link to {end}", "")

    @property
    def _with_links(self) -> dict[str, Any]:
        return self.stored | {"links": self.links}

    def _is_inside(self, reference: Reference) -> bool:
        """A glob might match links, which `links` has not looked at."""
        inside = Path(reference.target).is_relative_to(files.real(self.folder))
        plain = os.path.exists(reference.target) and not self.links  # noqa: PTH110
        return reference.kind == "file" and inside and plain

    def refusal(self, cause: str, otherwise: str) -> InputError:
        return InputError(
            f"{self.folder} is not known to be your own and unchanged, and {cause}. If you trust "
            f"it, pass --trust once (trust=True in Python){otherwise}."
        )


def policy_of(checkpoint: "Checkpoint", trunk: Any, trust: bool) -> "Trained":
    """With the run's own trunk, unless another is given or the run is not trusted."""
    if trunk is None and checkpoint.has_own_trunk:
        config = StoredConfig(checkpoint.folder.parent.parent, trust)
        section = config.values.get("trunk")
        name = section.get("name") if isinstance(section, dict) else None
        if isinstance(name, str) and not name.startswith(registry.UNNAMED):
            config.refuse([] if config.is_trusted else [Reference("code", "trunk.name", name)])
            trunk = name
    return checkpoint.policy(trunk)


def check_if_of_a_run(
    path: Path, used: Mapping[str, Any], given: Mapping[str, Any], trust: bool
) -> None:
    """A configuration is the user's own word, unless it lies where a run or a sweep stored it."""
    if any(os.path.lexists(path.with_name(name)) for name in BESIDE.get(path.name, ())):
        config = StoredConfig(path.parent, trust, path.name)
        stored_by_us = config.stored.keys() & {"format", "versions", "recorded"}
        if stored_by_us or layout.checkpoints_in(path.parent):
            config.check_to_repeat(used, given)
