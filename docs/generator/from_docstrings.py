"""Pages that are made of modules' docstrings, so that each rule stands beside its code."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "src" / "tutelage"


def docstring(module: str) -> str:
    """Of a file in the package, without its first paragraph, which is for readers of the code."""
    text = ast.get_docstring(ast.parse((SOURCE / module).read_text("utf-8"))) or ""
    _, rest = text.split("\n\n", 1)
    return rest


def sections(modules: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Each heading, with the docstrings of its modules."""
    for heading, files in modules.items():
        yield heading
        yield from map(docstring, files)
