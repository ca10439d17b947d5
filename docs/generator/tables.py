"""Markdown's tables, and the values and names in their cells."""

import json
from collections.abc import Iterable, Sequence
from typing import Any


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the columns that are empty."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    cells = ([cell.replace("|", "\\|") for cell in row] for row in zip(*columns, strict=True))
    head, *body = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([head, "|---" * len(columns) + "|", *body])


def names(listed: Iterable[Any]) -> str:
    return ", ".join(f"`{name}`" for name in listed)


def shown(value: Any) -> str:
    if isinstance(value, str):
        return f"`{value}`"
    if type(value) in (int, float):
        return f"{value:,}".removesuffix(".0")
    return "None" if value is None else json.dumps(value)
