"""What a reader does at damage: refuse the file or, with the option `partial`, say what is lost."""

from collections.abc import Callable, Collection
from typing import TypeVar

from tutelage.core.errors import InputError, describe
from tutelage.data.dataset import Dataset, join

REMEDY = "To read what can be used, pass --set data.options.partial=true."


T = TypeVar("T")


class DamagedFile(InputError):
    """A file or dataset is unreadable, as opposed to being read with the wrong options."""


def damaged(name: object, cause: BaseException | str) -> DamagedFile:
    text = cause if isinstance(cause, str) else describe(cause)
    return DamagedFile(f"{name} is damaged or cut off ({text}). Copy or download it again.")


class Salvage:
    """The choice that the option `partial` makes, and the warnings of one reading."""

    def __init__(self, partial: bool) -> None:
        if not isinstance(partial, bool):
            raise InputError(f"The option `partial` is {partial!r}. Make it true or false.")
        self.partial = partial
        self._first_loss = ""
        self.warnings: list[str] = []

    def leave_out(self, damage: InputError, lost: str) -> None:
        """Refuse, or warn of the loss. The last sentence of `damage` is its remedy."""
        if not self.partial:
            raise InputError(f"{damage} {REMEDY}") from None
        cause = str(damage).rpartition(". ")[0] or damage
        self.warnings.append(f"{cause}. Left out {lost}.")
        self._first_loss = self._first_loss or self.warnings[-1]

    def check_anything_left(self, steps: int) -> None:
        if not steps and self._first_loss:
            raise DamagedFile(f"{self._first_loss} No steps remain. Copy the data again.")


def join_readable(sources: Collection[T], read: Callable[[T], Dataset], partial: bool) -> Dataset:
    """Files or datasets as one. `partial` leaves out those of which nothing can be saved."""
    salvage, datasets = Salvage(partial), []
    for source in sources:
        try:
            datasets.append(read(source))
        except DamagedFile as damage:
            if len(sources) == 1:
                raise
            salvage.leave_out(damage, "all of it")
    salvage.check_anything_left(len(datasets))
    dataset = join(datasets)
    dataset.warnings += tuple(salvage.warnings)
    return dataset
