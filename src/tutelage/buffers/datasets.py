"""All the recordings of a run: its own data and that of its losses."""

from collections.abc import Mapping
from typing import Any

from tutelage.buffers.demonstrations import Demonstrations
from tutelage.parts.table import Table

BLOCK = 250
"""Updates between changes to a shuffle buffer."""

OWN = "data"
"""The name of the run's own data, beside that of its losses."""


class Datasets(dict[str, Demonstrations]):
    """All the Demonstrations of a run, by name."""

    def tables(self, updates: int) -> dict[str, Table]:
        """The tables, with their shuffle buffers as they are after so many updates."""
        for demonstrations in self.values():
            demonstrations.refill(updates - updates % BLOCK)
        return {name: demonstrations.table for name, demonstrations in self.items()}

    def fingerprints(self) -> dict[str, Any]:
        """What a checkpoint notes of the data, to tell later whether it has changed."""
        return {
            "data": " ".join(self[name].fingerprint for name in sorted(self)),
            "checksums": {name: self[name].recordings.checksums() for name in self},
            "held_out": self[OWN].held if OWN in self else None,
        }

    def changed(self, noted: Mapping[str, Any]) -> set[str]:
        """The names whose data is not what a checkpoint has noted. Streams must be at the places
        that they had then. A checkpoint of the first release has no checksums."""
        now = self.fingerprints()
        tables = dict(zip(sorted(self), noted["data"].split(), strict=False))
        checksums = noted.get("checksums", now["checksums"])
        return {
            name
            for name in self.keys() | checksums.keys()
            if name not in self
            or tables.get(name) != self[name].fingerprint
            or checksums.get(name) != now["checksums"][name]
        }

    @property
    def state(self) -> dict[str, Any]:
        return {name: demonstrations.state for name, demonstrations in self.items()}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        for name, demonstrations in self.items():
            demonstrations.state = state[name]
