"""Writes docs/reference/NAME.md from each generator/NAME_page.py. Run it with `make reference`."""

import importlib
import sys
from pathlib import Path

DOCS = Path(__file__).parent

NOTICE = "<!-- Written from the code by `make reference`. Edit the code, not this page. -->"


def pages() -> dict[str, str]:
    """The text of each, by its file's name. A module's `page()` yields the paragraphs."""
    sys.path.append(str(DOCS))
    found = {}
    for file in sorted(DOCS.glob("generator/*_page.py")):
        paragraphs = importlib.import_module(f"generator.{file.stem}").page()
        found[f"{file.stem.removesuffix('_page')}.md"] = "\n\n".join([NOTICE, *paragraphs]) + "\n"
    return found


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / "reference" / name).write_text(text, encoding="utf-8")
