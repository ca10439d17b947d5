"""Formatting counts, lists and places for messages."""

import re
from collections.abc import Callable, Collection, Mapping
from itertools import islice
from typing import TypeAlias

Where: TypeAlias = Callable[[int], str]
"""Says where a row is in its file, for a message."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some_of(items: Collection[object], most: int = 1) -> str:
    """The first few, as in `a, b and 3 more`."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, islice(items, most))) + rest


def natural_order(name: object) -> str:
    """A sorting key by which 10 follows 9, and log2.json follows log.json."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(name))


def mid_sentence(name: str) -> str:
    """The name of some data, for where it does not begin the sentence. A path stays as it is."""
    return re.sub(r"^The (?=data\b|source )", "the ", name)


def error_beside_baselines(measures: Mapping[str, float], prefix: str = "") -> str:
    """A policy's squared error, with what it would be if the policy ignored its observations."""
    baselines = {"still_error": "holding still", "action_variance": "guessing the mean"}
    known = [
        (text, measures[prefix + k]) for k, text in baselines.items() if prefix + k in measures
    ]
    beside = "".join(f"; {text}: {value:.3g}" for text, value in known)
    return f"{measures[prefix + 'squared_error']:.3g} (with bounds scaled to ±1{beside})"
