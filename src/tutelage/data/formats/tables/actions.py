"""A table's actions, which may be text, and what they become over all tables read together.

A single column of whole numbers is discrete, even if they are written as `1.0`. If they are
quantities, pass `--env`, or name the column `action_0` and write them with a decimal mark.

Text actions are discrete too. They are numbered in sorted order over all files that are read
together, unless the option `labels` gives the order, and `action_labels` of the Dataset and of the
policy holds their names. Streamed files take the labels of the first one.
"""

import json
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from tutelage.core.errors import InputError
from tutelage.data.formats.tables import cells
from tutelage.data.formats.tables.cells import Values
from tutelage.data.formats.tables.names import words
from tutelage.data.formats.tables.numbers import LIST_START, shown
from tutelage.data.formats.tables.roles import LABELS, listed, option
from tutelage.data.formats.tables.sheet import Sheet, is_text
from tutelage.data.infer import MAX_CHOICES

_NUMBER_LIKE = re.compile(
    rf"[\W_]*\d|{LIST_START}|[-+]?(nan|inf|infinity|true|false)$|#", re.IGNORECASE
)
_MISSING = {"NA", "N/A", "<NA>", "null", "NULL", "None"}


def is_label(text: str) -> bool:
    """Whether a cell is taken for the name of an action without being listed as one."""
    return not _NUMBER_LIKE.match(text)


def essence(label: str) -> str:
    """Labels with the same essence are likelier one that was typed in two ways than two."""
    return unicodedata.normalize("NFKC", label).casefold().strip().rstrip(".")


def stored_labels(sheet: Sheet) -> list[str] | None:
    column = next((n for n, header in enumerate(sheet.headers) if words(header) == LABELS), None)
    if column is None or not is_text(sheet.column(column)):
        return None
    codes, found = cells.names(sheet, column)
    if not found or not found[0].startswith("["):
        return None
    try:
        if found[1:]:
            raise ValueError
        return check_labels(json.loads(found[0]))
    except (ValueError, RecursionError, InputError):
        problem = 'this column needs one list of different names, such as ["left", "right"].'
        raise sheet.fault(int(codes.argmax()), column, problem) from None


def check_labels(labels: object) -> list[str]:
    listing = labels.split(",") if isinstance(labels, str) else labels
    if isinstance(listing, list | tuple) and all(isinstance(x, str | int | float) for x in listing):
        found = [str(label) for label in listing]
        if found and len(set(found)) == len(found):
            return found
    raise InputError(
        f"The option `labels` is {shown(labels)}. List each action's name once, in the order of "
        f"their numbers: {option('labels', ['left', 'right'])}."
    )


def read_actions(
    sheet: Sheet, columns: Sequence[int], labels: Sequence[str] | None
) -> tuple[Values, Sequence[str] | None]:
    """The actions, and the names for which they stand if they are named choices."""
    column = columns[0]
    if len(columns) == 1 and is_text(sheet.column(column)):
        codes, found = cells.names(sheet, column)
        named = [is_label(text) or text in (labels or ()) for text in found[: 4 * MAX_CHOICES]]
        counts = np.bincount(codes + 1, minlength=len(found) + 1)[1 : len(named) + 1]
        sure = [name and text not in _MISSING for name, text in zip(named, found, strict=False)]
        if (named and all(named)) or counts[sure].sum() > counts[np.logical_not(named)].sum():
            labels = _own_labels(sheet, column, codes, found) if labels is None else labels
            return Values(_numbered(sheet, column, codes, found, labels), codes < 0), labels
    values = cells.vectors(sheet, columns)
    if labels is None:
        return values, None
    if not isinstance(values.arrays, np.ndarray) or values.arrays.size != sheet.rows:
        raise InputError(
            f"{sheet.name} has several numbers in each action, but `labels` names the choices of "
            "one. Leave the labels out, or name one column in the option `actions`."
        )
    chosen = values.arrays.reshape(sheet.rows)
    if (odd := ~np.isin(chosen, np.arange(len(labels)))).any():
        problem = f"is not the number of one of the {len(labels)} labels, which count from 0."
        raise sheet.fault(int(odd.argmax()), column, f"{chosen[odd][0]} {problem} Correct either.")
    return Values(chosen.astype(np.int64), values.empty), labels


def _own_labels(sheet: Sheet, column: int, codes: np.ndarray, found: list[str]) -> list[str]:
    if len(found) > MAX_CHOICES:
        raise InputError(
            f"{sheet.name}: the column {sheet.headers[column]!r} holds {len(found):,} different "
            f"texts, more than the limit of {MAX_CHOICES:,} choices. Check that it holds actions."
        )
    spellings: dict[str, str] = {}
    for number, text in enumerate(found):
        first = spellings.setdefault(essence(text), text)
        if not is_label(text) or first != text:
            unlike = "is not a name, unlike the other actions"
            fault = f"is {first!r} in another spelling" if is_label(text) else unlike
            raise sheet.fault(
                int(np.argmax(codes == number)),
                column,
                f"{shown(text)} {fault}. Correct it, or list the actions' names in the option "
                "`labels`.",
            )
    return sorted(found)


def _numbered(
    sheet: Sheet, column: int, codes: np.ndarray, found: list[str], labels: Sequence[str]
) -> np.ndarray:
    exact = {label: number for number, label in enumerate(labels)}
    loose = {essence(label): number for label, number in exact.items()}
    numbers = [exact.get(text, loose.get(essence(text), -1)) for text in found]
    if -1 in numbers:
        unknown = numbers.index(-1)
        raise sheet.fault(
            int(np.argmax(codes == unknown)),
            column,
            f"{shown(found[unknown])} is not among the labels {listed(labels)}. Correct it, or "
            "list all the names in the option `labels`.",
        )
    return np.take(np.array([*numbers, 0], np.int64), codes)


def common_labels(each: dict[str, Sequence[str] | None]) -> Sequence[str] | None:
    """The labels on which all tables agree, or else all that occur, sorted."""
    named = {name: labels for name, labels in each.items() if labels is not None}
    if not named:
        return None
    if len(named) < len(each):
        raise InputError(
            f"{next(iter(named))} names its actions, but "
            f"{next(name for name in each if name not in named)} numbers them. List the names in "
            "the order of their numbers, in the option `labels`."
        )
    first, *others = named.values()
    if all(labels == first for labels in others):
        return first
    return sorted({label for labels in named.values() for label in labels})
