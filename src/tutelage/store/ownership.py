"""Telling this user's own configurations, unchanged, from all others.

The signature stands under `versions` in the run's `config.yaml`. Its secret key lies in
`$XDG_STATE_HOME/tutelage`, with a note of each configuration that you have trusted. That folder is
not used if other users can write to it.
"""

import hashlib
import hmac
import secrets
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from tutelage.system import files

OWNER = "owner"
"""The key of the signature, in the section `versions`."""


def signature(values: Mapping[str, Any]) -> str:
    """Of the values and not of their text, so that other line endings change nothing."""
    return hmac.new(_key(_state_folder()), _canonical(values), "sha256").hexdigest()[:32]


def mark_of(values: Mapping[str, Any]) -> dict[str, Any]:
    """Empty for a configuration of the first release, which had none."""
    versions = values.get("versions")
    return {OWNER: versions[OWNER]} if isinstance(versions, dict) and OWNER in versions else {}


def is_own(values: Mapping[str, Any]) -> bool:
    return bool(mark := mark_of(values)) and mark[OWNER] == signature(values)


def remember(values: Mapping[str, Any]) -> None:
    if note := _note_of(values):
        with suppress(OSError):  # It is then asked for again next time.
            note.parent.mkdir(exist_ok=True)
            note.touch()


def is_remembered(values: Mapping[str, Any]) -> bool:
    return (note := _note_of(values)) is not None and note.exists()


def _note_of(values: Mapping[str, Any]) -> Path | None:
    folder = _state_folder()
    return folder and folder / "trusted" / hashlib.sha256(_canonical(values)).hexdigest()


def _canonical(values: Mapping[str, Any]) -> bytes:
    signed = {key: value for key, value in values.items() if key != "versions"}
    return ascii(signed).encode()


def _state_folder() -> Path | None:
    return files.private_folder("XDG_STATE_HOME", ".local/state")


@cache
def _key(folder: Path | None) -> bytes:
    """Where no key can be kept, one is made that lasts as long as this process."""
    if folder is not None:
        with suppress(OSError):
            if not (folder / "key").exists():
                with files.scratch(folder) as partial, suppress(FileExistsError):
                    partial.touch(0o600)
                    partial.write_text(secrets.token_hex(32))
                    files.sync(partial)
                    (folder / "key").hardlink_to(partial)  # Of two processes, the first wins.
            if key := (folder / "key").read_bytes().strip():
                return key
    return secrets.token_bytes(32)
