"""What a configuration refers to: code that would be imported, and files that would be opened.

A run or a sweep [that is not your own](../runs.md#runs-of-other-people) needs trust only if it
names code or an outside file:

- **Code** is any `module:attribute` or `module:Id`, a plugin's name, a wrapper's keyword that is
  text, `env.game.arguments`, a Unity game, `cluster.address`, or a sweep's working folder.
- **An outside file** is data, an expert, a plant's model or a saved reward outside the run's
  folder, a pretrained encoder, or an option or keyword that is a path.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from tutelage.config.settings import OF_ENTRIES, OWN_ENCODERS
from tutelage.core import registry
from tutelage.data.sources import is_path
from tutelage.plant.model import is_model
from tutelage.system import files

Kind: TypeAlias = Literal["code", "file", "text"]
"""Text is an environment's keyword that does not look like a file, but may be used as one."""

IMPORT = re.compile(r"[^\W\d][\w.]+:[^\W\d]")
"""How `module:attribute` starts, and Gymnasium's `module:Id`."""

READER = "tutelage:FileSource"


class Reference(NamedTuple):
    kind: Kind
    setting: str
    """The key with which it can be given again."""
    text: str

    @property
    def target(self) -> str:
        """The same, from whichever folder a file was named."""
        return str(files.real(files.as_path(self.text))) if self.kind == "file" else self.text


def references(values: Mapping[str, Any]) -> list[Reference]:
    """Whatever might be code counts as code, so that a setting that is added later is covered."""
    plugins, found = registry.plugins(), []
    for keys, text in dict.fromkeys(_texts(values, ())):
        if not text.startswith(registry.UNNAMED) and (kind := _kind_of(keys, text, plugins)):
            found.append(Reference(kind, _setting(keys), text))
    return found


def _texts(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each text with the keys that lead to it. A loss or reward is also named by its own key."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            parts = str(key).split(".")
            if keys and keys[-1] in OF_ENTRIES:
                yield (*keys, parts[0], "name"), parts[0]
            yield from _texts(item, (*keys, *parts))
    elif isinstance(value, list | tuple | set):
        for item in value:
            yield from _texts(item, keys)
    elif isinstance(value, str | bytes | os.PathLike):
        yield keys, os.fsdecode(value).replace("\0", "")


def _kind_of(keys: tuple[str, ...], text: str, plugins: set[str]) -> Kind | None:
    if keys[:2] == ("env", "kwargs"):
        if keys[2:] == ("render_mode",):
            return None
        return "code" if IMPORT.match(text) else "file" if _is_file_name(text) else "text"
    if keys[:2] == ("env", "wrappers"):  # Gymnasium's own write videos wherever they are told to.
        return None if keys[2:] in ((), ("name",)) and text.isidentifier() else "code"
    if keys[:2] == ("env", "game"):  # A build writes its log wherever an argument says.
        return "code" if keys[2:] == ("arguments",) else None
    if keys == ("env", "id"):
        return "file" if is_model(text) else "code" if ":" in text else None
    if keys[0] in ("model", "estimate"):  # They name columns, whose tags may have colons.
        return None
    if keys == ("trunk", "encoder"):  # A folder, or a model that would be downloaded.
        return None if text in OWN_ENCODERS else "file"
    if keys == ("cluster", "address"):
        return "code"
    if "options" in keys[:-1] and "data" in keys[: keys.index("options")]:
        return "file" if keys[-1] in ("path", "like") or _is_file_name(text) else None
    if keys[-1] in ("sources", "source") and is_path(text):
        return "file"
    if keys[-1] in ("init", "from") or keys[-2:] == ("expert", "name"):
        return "code" if registry.is_import_path(text) and not Path(text).is_dir() else "file"
    if ":" in text or text in plugins:
        return None if text == READER else "code"
    return "file" if _is_file_name(text) and keys[-1] not in ("algo", "name") else None


def _is_file_name(text: str) -> bool:
    path = files.as_path(text)
    pointed = path.is_absolute() or ".." in path.parts or "://" in text
    return pointed or os.path.isfile(path) or (len(path.parts) > 1 and os.path.exists(path))  # noqa: PTH110, PTH113


def _setting(keys: tuple[str, ...]) -> str:
    """A list is given again whole."""
    for end, key in enumerate(keys, 1):
        if key in ("stages", "wrappers"):
            return ".".join(keys[:end])
        if key == "sources":
            return ".".join(keys[: end - 1])
    return ".".join(keys[:3])
