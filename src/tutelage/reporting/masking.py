"""Keeping secrets and machine paths off a page. All of a page's text goes through `Mask.text`.

Every page masks the following in its settings at any depth, and in its titles, charts, notes and
warnings. The run's own files and the terminal keep them.

- All that lies under a secret's name becomes `•••`. Such names include `key`, `api_key`, `apiKey`,
  `token`, `password`, `secret`, `auth`, `credentials` and `Cookie`, but not `obs_key`,
  `filter_keys` or `max_tokens`.
- A login in a URL or a connection string is masked under any name, as in `postgres://•••@db/logs`,
  `?token=•••` and `Pwd=•••;`.
- A secret is also masked where a message or another setting repeats it.
- `cluster.address` is masked, and so are IPv4 addresses in messages.
- An absolute path of any system is cut to its last part, so `/srv/lab/demos` becomes `…/demos`.
  Relative paths stay.
- A home folder becomes `~`, and a user's name is masked in the name of a folder.

Runs are grouped and compared by their real values. Where masking makes different values look alike,
they are numbered, as `••• (1)` and `••• (2)`. A secret under an ordinary name is recognised only if
it has the shape of a well-known token.
"""

import json
import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from tutelage.reporting import paths, secrets
from tutelage.reporting.secrets import HIDDEN

PIECE = 12
"""So many characters in a row of a secret are hidden, since a message may quote only a part."""

SHORT = 8
"""A secret with fewer characters is hidden only where it is not part of a longer word."""

CLUSTER = "cluster.address"

_ADDRESS = re.compile(r"(?<![\w.])(?!127\.)\d{1,3}(?:\.\d{1,3}){3}(?!\.?\w)|(?<=\bray://)[\w.-]++")

_current: ContextVar["Mask"] = ContextVar("mask")


class Mask:
    """It learns from settings and paths what to look for in any other text."""

    def __init__(self, *known: Any) -> None:
        self._pieces: dict[int, set[str]] = defaultdict(set)
        """Of the secrets, by their length."""
        self._folders: dict[int, set[str]] = defaultdict(set)
        """Likewise, those with names whose end no pattern could find in a sentence."""
        self._users = {name.casefold() for name in paths.own_user()}
        self._places: dict[Path, str] = {}
        """The folders of which not even the last part is shown."""
        with suppress(OSError, RuntimeError):
            self._places = {Path.cwd(): "…", Path.home(): "~"}
        _mapped([*known, *self._places], "known", self._learn)

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def text(self, text: str, closely: bool = False) -> str:
        """A secret that is a plain word or number may be one of the page's own too, so it is only
        looked for `closely`."""
        found = [*secrets.spans(text), *self._repeats(text, closely)]
        return paths.shortened(self._without_folders(_hidden(text, found)), self.anonymous)

    def message(self, text: str) -> str:
        """A note or a warning, which may quote anything, such as the addresses of machines."""
        return _ADDRESS.sub(HIDDEN, self.text(text, closely=True))

    def setting(self, key: str, value: Any) -> Any:
        """A plain value of the same shape."""

        def shown(leaf: Any, secret: bool) -> Any:
            if secret or not isinstance(leaf, str):
                return HIDDEN if secret else leaf
            if paths.is_absolute(leaf) and not any(secrets.spans(leaf)):
                leaf = paths.short(leaf, self.anonymous)
            return self.text(leaf, closely=True)

        return _mapped(value, key, shown)

    def anonymous(self, name: str) -> str:
        """The name of a file or folder, without those of users."""
        words = list(re.finditer(r"[^\W_]+", name))
        stretches = ((a.start(), b.end()) for n, a in enumerate(words) for b in words[n : n + 3])
        return _hidden(name, (s for s in stretches if name[s[0] : s[1]].casefold() in self._users))

    def _learn(self, leaf: Any, secret: bool) -> None:
        text = os.fspath(leaf) if isinstance(leaf, os.PathLike) else str(leaf)
        for start, end in secrets.spans(text):
            self._learn_secret(text[start:end])
        if paths.is_absolute(text):
            self._users.update(name.casefold() for name in paths.users(text))
            for folder in paths.folders(text + "/" * isinstance(leaf, os.PathLike)):
                if re.search(r"[^\w./\\~-]", folder[2:]):
                    for form in (folder, repr(folder)[1:-1]):
                        self._folders[len(form)].add(form)
            text = re.split(r"[/\\]", text)[-1]  # Its folders may be those of other paths too.
        if secret:
            self._learn_secret(text)

    def _learn_secret(self, secret: str) -> None:
        """Also as it would be quoted, and the parts of `user:password` and `Bearer token`."""
        sound = secret.encode(errors="replace")
        forms = {
            secret,
            repr(secret)[1:-1],
            json.dumps(secret)[1:-1],
            shlex.quote(secret).strip("'"),
        }
        forms |= {quote(sound, safe=""), quote_plus(sound), *secret.splitlines()}
        before, _, after = re.sub(r"^(Bearer|Basic|Token) |^\w+://", "", secret).partition(":")
        forms |= {before} if after.isdigit() or not after else {after}
        for form in forms | set(map(unquote, forms)):
            if (length := min(len(form), PIECE)) >= 3:
                starts = range(len(form) - length + 1)
                self._pieces[length].update(form[at : at + length] for at in starts)

    def _repeats(self, text: str, closely: bool) -> Iterator[tuple[int, int]]:
        for length, pieces in self._pieces.items():
            for start in range(len(text) - length + 1):
                if (piece := text[start : (end := start + length)]) not in pieces:
                    continue
                within = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                plain = length < SHORT or re.fullmatch(r"[A-Za-z_.]+|\d+", piece) is not None
                if (length >= SHORT or not within) and (closely or not plain):
                    yield start, end

    def _without_folders(self, text: str) -> str:
        """Each known folder gives way to a plain one, which is then cut off like any other."""
        for place, mark in self._places.items():
            if place.name and str(place) in text:
                text = re.sub(rf"(?<![\w…]){re.escape(str(place))}(?![\w/\\-]|\.\w)", mark, text)
        lengths, end = sorted(self._folders, reverse=True), 0
        parts: list[str] = []
        for root in re.finditer(r"(?<!\w)(?:[/\\~]|[A-Za-z]:[/\\])", text):
            start = root.start()
            ends = (start + n for n in lengths if text[start : start + n] in self._folders[n])
            if start >= end and (stop := next(ends, None)):
                parts += text[end:start], "C:\\_\\" if text[stop - 1] == "\\" else "/_/"
                end = stop
        return "".join([*parts, text[end:]])


def current() -> Mask:
    """That of the page which is being made."""
    return _current.get(None) or Mask()


def told_apart(shown: Mapping[str, str]) -> dict[str, str]:
    """Numbers are added where masking has made different texts look alike."""
    counts, seen = Counter(shown.values()), Counter[str]()
    apart = {}
    for real, text in shown.items():
        seen[text] += 1
        apart[real] = f"{text} ({seen[text]})" if counts[text] > 1 else text
    return apart


def _mapped(value: Any, key: str, change: Callable[[Any, bool], Any], secret: bool = False) -> Any:
    """`change` is given each leaf, and whether it is a secret. A name makes secrets of all that
    lies under it, and of what follows it in `[--token, X]`, in `[[token, X]]` and in
    `{name: TOKEN, value: X}`."""
    secret = secret or secrets.is_secret_name(key)
    if isinstance(value, Mapping):
        names = [item for name, item in value.items() if str(name).lower() in ("name", "key")]
        named = any(map(_names_a_secret, names))
        return {
            name: _mapped(
                item,
                CLUSTER if f"{key}.{name}" == CLUSTER else str(name),
                change,
                secret or (named and str(name).lower() == "value"),
            )
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        is_pair = len(value) == 2 and not key
        follows = [
            _names_a_secret(before) and (is_pair or str(before).startswith("-"))
            for before in [None, *value]
        ]
        return [_mapped(v, "", change, secret or f) for v, f in zip(value, follows, strict=False)]
    if value is None or isinstance(value, bool):
        return value
    return change(value, value != "auto" if key == CLUSTER else secret and value != "")


def _names_a_secret(value: Any) -> bool:
    word = isinstance(value, str) and re.fullmatch(r"[\w-]+", value)
    return bool(word) and secrets.is_secret_name(value)


def _hidden(text: str, spans: Iterable[tuple[int, int]]) -> str:
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += text[done:start], HIDDEN
        done = max(done, end)
    return "".join([*parts, text[done:]])
