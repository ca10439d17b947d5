"""The warnings and notes about an environment."""

from collections.abc import Hashable, Iterable

from tutelage.envs.faults import Warn


def ignore(text: str) -> None:
    pass


class Notices:
    """Each is said once, however many copies give cause, and kept for a worker to send on."""

    def __init__(self, warn: Warn = ignore, note: Warn = ignore) -> None:
        self._warn, self._note = warn, note
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.info_keys: set[Hashable] | None = None
        """What the infos of steps have held. They are kept only if env.success_key is set."""

    def saw_info(self, keys: Iterable[Hashable] | None) -> None:
        if keys is not None:
            self.info_keys = self.info_keys or set()
            self.info_keys.update(keys)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            self._warn(text)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self._note(text)
