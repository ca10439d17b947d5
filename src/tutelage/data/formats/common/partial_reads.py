"""What a reader does at damage: refuse the file or, with the option `partial`, say what is lost."""

from tutelage.core.errors import InputError

REMEDY = "To read what can be used, pass --set data.options.partial=true."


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
            raise InputError(f"{self._first_loss} No steps remain. Copy the data again.")
