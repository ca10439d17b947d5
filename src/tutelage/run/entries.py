"""One entry under `losses` or `rewards`: a part, its settings, and perhaps data of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tutelage.buffers.datasets import OWN
from tutelage.config.combining import combine
from tutelage.config.settings import DataSettings
from tutelage.core import fields, registry
from tutelage.core.errors import InputError, suggest
from tutelage.data.dataset import ActionUnits
from tutelage.run.plan import field_names, settings_of

TAKEN = (
    "policy",
    "critic",
    "value",
    "eval",
    "train",
    "explore",
    "held_out",
    "guard",
    "tether",
    "expert",
    "env",
    OWN,
)
"""Names under which other things are logged or kept."""


@dataclass(frozen=True)
class Entry:
    name: str
    prefix: str
    named: Any
    """The part as the settings give it."""
    found: Any
    options: dict[str, Any]
    """Values of the part's own fields. A field wins over a `common` setting of the same name."""
    common: dict[str, Any]
    data: DataSettings | None
    action_units: ActionUnits | None

    @classmethod
    def read(
        cls,
        kind: Literal["loss", "reward"],
        name: str,
        given: Mapping[str, Any],
        common_keys: Sequence[str],
    ) -> "Entry":
        prefix = f"{'losses' if kind == 'loss' else 'rewards'}.{name}."
        if name in TAKEN or not str(name).replace("-", "_").isidentifier():
            why = "is reserved" if name in TAKEN else "is not one plain word"
            raise InputError(f"'{name}' cannot name a {kind}, since it {why}. Choose another name.")
        options = dict(given)
        named = options.pop("name", name)
        if isinstance(named, int | float | None):
            raise InputError(
                f"'{prefix[:-1]}' is a section. Set one of its keys, as {prefix}weight."
            )
        found = registry.resolve(kind, named)
        own, shared = field_names(found), [*common_keys, "data", "action_units"]
        for key in options:
            if key not in (*own, *shared):
                raise InputError(
                    f"There is no setting '{prefix}{key}'. {suggest(key, [*own, *shared])}"
                )
        common = {key: options.pop(key) for key in shared if key in options and key not in own}
        data, units = common.pop("data", None), common.pop("action_units", None)
        if not isinstance(data, DataSettings | None):  # It is one if the stage was rehearsed.
            data = fields.build(DataSettings, combine({"data": data})["data"], prefix + "data.")
        if units is not None:
            units = fields.convert(units, ActionUnits, prefix + "action_units")
        return cls(name, prefix, named, found, options, common, data, units)

    @property
    def table(self) -> str:
        """The name of the demonstrations that the part reads."""
        return OWN if self.data is None else self.name

    def written(self, part: Any, common: Mapping[str, Any]) -> dict[str, Any]:
        """The entry in full, to write down."""
        own = field_names(self.found)
        written = {"name": self.named} | {k: v for k, v in common.items() if k not in own}
        written |= settings_of(part, self.named, self.options)
        if self.data is not None:
            written |= {"data": self.data, "action_units": self.action_units}
        return written
