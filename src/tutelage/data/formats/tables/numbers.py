"""Numbers that are held as text: with either decimal mark, in groups of digits, or in lists."""

import json
import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Shaped

from tutelage.core import tree
from tutelage.data.formats.tables.roles import option
from tutelage.data.formats.tables.sheet import BadRow, as_mask

Fault = Callable[[int, str], BadRow]
"""Makes the error for a row, given what is wrong with its cell."""

TRUE = ("true", "t", "yes", "y", "on", "x", "wahr", "ja", "vrai", "oui", "verdadero", "vero")
FALSE = ("false", "f", "no", "n", "off", "falsch", "nein", "faux", "non", "falso")
LIST_START = r"^(((np\.|jnp\.|torch\.)?([aA]rray|tensor)\(\s*)?\[|\([^,]*,)"

BOTH = ".,"
"""The decimal mark of a table that shows both, in which each column is judged by itself."""

_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_GROUPED = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"
_GAPS = "[ '’\u00a0\u202f]"
_WRAPPERS = r",\s*(dtype|device)=[\w.:']+|(np\.|jnp\.|torch\.)?([aA]rray|tensor|float\d+|u?int\d+)"


def decimal_marks(cells: Iterable[str]) -> list[str]:
    """The marks that these cells show, the commoner first. 1,234 and 1.234 show none."""
    marks = [
        found[1]
        for cell in cells
        if (found := re.fullmatch(r"[-+−]?[\d.,'’\s]*?([.,])\d+([eE][-+]?\d+)?", cell[:40]))
        and not re.fullmatch(_EITHER, cell)
        and cell.count(found[1]) == 1
    ]
    return sorted(sorted(set(marks), reverse=True), key=marks.count, reverse=True)


def parse(text: pa.ChunkedArray, decimal: str | None, fault: Fault) -> Shaped[np.ndarray, "..."]:
    """A number, or an array of them, for each cell. No cell is empty."""
    if re.match(LIST_START, text[0].as_py()):
        return _lists(text, fault)
    plain = pc.replace_substring(text, "−", "-")
    commas = plain.filter(pc.match_substring(plain, ","))
    if decimal == BOTH or (decimal is None and len(commas)):
        marks = decimal_marks(plain[:1000].to_pylist()) or decimal_marks(commas[:1000].to_pylist())
        decimal = marks[0] if marks else None
        if not marks and (unsure := as_mask(pc.match_substring_regex(plain, f"^{_EITHER}$"))).any():
            row = int(unsure.argmax())
            raise fault(
                row,
                f"the mark in {shown(text[row].as_py())} may separate decimals or thousands. Say "
                f"which the decimal mark is: {option('decimal', ',')} or {option('decimal', '.')}.",
            )
    if decimal == "," or len(commas) or as_mask(pc.match_substring_regex(plain, _GAPS)).any():
        mark, other = (",", r"\.") if decimal == "," else (r"\.", ",")
        separator = f"(?:{other}|{_GAPS})"
        grouped = pc.match_substring_regex(plain, _GROUPED % (separator, mark))
        plain = pc.if_else(grouped, pc.replace_substring_regex(plain, separator, ""), plain)
    if decimal == ",":
        if (pointed := as_mask(pc.match_substring(plain, "."))).any():
            row = int(pointed.argmax())
            problem = "has a point, but the decimal mark here is a comma. Use one throughout."
            raise fault(row, f"{shown(text[row].as_py())} {problem}")
        plain = pc.replace_substring(plain, ",", ".")
    return _cast(plain, lambda row: fault(row, not_a_number(text[row].as_py())))


def shown(value: object) -> str:
    text = str(value)
    return repr(text[:40] + ("..." if text[40:] else ""))


def not_a_number(value: object) -> str:
    return f"{shown(value)} is not a number. Correct it, or leave that episode out."


def _cast(text: pa.ChunkedArray, fault: Callable[[int], BadRow]) -> Shaped[np.ndarray, " cells"]:
    if (numbers := _try_cast(text)) is not None:
        return numbers
    lower = pc.utf8_lower(text)
    for spellings, digit in ((TRUE, "1"), (FALSE, "0")):
        text = pc.if_else(pc.is_in(lower, pa.array(spellings, lower.type)), digit, text)
    text = pc.replace_substring_regex(text, r"^\+(\d)", r"\1")
    numbers = _try_cast(text)
    if numbers is None:
        raise fault(first_failure(text, pa.float64()))
    if not np.isin(numbers, (0, 1)).all():  # Among quantities, an `x` or a `no` is a slip.
        words = as_mask(pc.is_in(lower, pa.array(TRUE + FALSE, lower.type)))
        if words.any():
            raise fault(int(words.argmax()))
    return numbers


def _try_cast(text: pa.ChunkedArray) -> Shaped[np.ndarray, " cells"] | None:
    for kind in (pa.int64(), pa.float64()):
        try:
            return np.asarray(text.cast(kind))
        except pa.ArrowInvalid:
            continue
    return None


def first_failure(text: pa.ChunkedArray, kind: pa.DataType) -> int:
    """The first cell that cannot be cast, found by halving, since Arrow does not say."""
    start, end = 0, len(text)
    while end - start > 1:
        middle = (start + end) // 2
        try:
            text[start:middle].cast(kind)
            start = middle
        except pa.ArrowInvalid:
            end = middle
    return start


def _lists(text: pa.ChunkedArray, fault: Fault) -> Shaped[np.ndarray, "rows ..."]:
    """Lists as Python, JSON, NumPy and PyTorch print them."""
    bare = pc.replace_substring_regex(text, _WRAPPERS, "")
    spaced = pc.replace_substring_regex(bare, r"[\[\](),;]", " ")
    items = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(spaced))
    sizes = np.asarray(pc.list_value_length(items))
    size = int(sizes[0])
    closed = as_mask(pc.match_substring_regex(bare, r"[\])]$"))
    if (odd := (sizes != size) | ~closed).any():
        row = int(odd.argmax())
        raise fault(
            row,
            f"{shown(text[row].as_py())} is not a list of {size} numbers, as the first is. All "
            "steps need the same shape.",
        )
    flat = pc.list_flatten(items)

    def bad_item(item: int) -> BadRow:
        if (value := flat[item].as_py()) == "...":
            problem = "the list was printed with `...` for its middle. Save it with tolist()."
            return fault(item // size, problem)
        return fault(item // size, not_a_number(value))

    return _cast(flat, bad_item).reshape(len(text), *_shape(bare[0].as_py(), size))


def _shape(cell: str, size: int) -> tuple[int, ...]:
    """Lists that are nested unevenly are read as one flat list."""
    skeleton = "".join(
        token if token == "[" else "]," if token == "]" else "0,"
        for token in re.findall(r"[\[\]]|[^\s\[\](),;]+", cell)
    )
    try:
        shape = np.shape(json.loads(skeleton.replace(",]", "]").removesuffix(",")))
    except (ValueError, RecursionError):
        return (size,)
    return shape if 0 < len(shape) <= tree.MAX_DEPTH and np.prod(shape) == size else (size,)
