"""What a shard says about itself: one JSON object, under the key `tutelage` of its metadata."""

import re
from typing import Annotated, Any, Literal, TypeAlias

import msgspec

from tutelage.core import spaces
from tutelage.core.spaces import Space
from tutelage.data.dataset import ActionUnits

KEY = b"tutelage"

VERSION = 1
"""Readers pass over fields and columns that they do not know, so adding one keeps the version."""

SHARD_NAME = re.compile(r"part-[0-9]{5,}\.parquet")
OWN_NAME = re.compile(r"(part|tail)-[0-9]{5,}\.parquet")
"""A recording that was killed may end with tails, each of which is a small dataset of its own."""

FloatName: TypeAlias = Literal["float16", "float32", "float64"]


class Versioned(msgspec.Struct, frozen=True):
    """The one field that every version of the format has."""

    version: Annotated[int, msgspec.Meta(ge=1)]


class Header(Versioned, frozen=True):
    dataset: str
    """A random name that the shards of one dataset share."""
    shard: Annotated[int, msgspec.Meta(ge=0)]
    last: bool
    """A stream's length is unknown until it ends, so the last shard is marked instead."""
    steps: Annotated[int, msgspec.Meta(ge=1)]
    """In this shard."""
    observation_space: dict[str, Any]
    action_space: dict[str, Any] | None
    """The spaces give the columns their names and shapes, but not their dtypes."""
    action_units: ActionUnits | None
    env_id: str | None
    reward_dtype: FloatName = "float64"
    log_prob_dtype: FloatName = "float64"
    """The dtypes to restore. Both columns are float64, so that all shards have one schema."""
    action_labels: tuple[str, ...] | None = None
    """What each choice stands for, where actions were recorded as text."""
    columns: dict[str, tuple[str, ...]] = {}
    """The names of the numbers in each vector that has them."""

    def spaces(self) -> tuple[Space, Space | None]:
        actions = None if self.action_space is None else spaces.from_json(self.action_space)
        return spaces.from_json(self.observation_space), actions


def shard_name(number: int, word: str = "part") -> str:
    return f"{word}-{number:05d}.parquet"
