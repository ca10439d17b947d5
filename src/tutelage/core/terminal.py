"""Text from files, made safe to show in a terminal and to paste into a shell."""

import os
import shlex


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey or hide. Line breaks stay."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def shell_word(text: str) -> str:
    """Text as one word of a command, from which the shell runs and expands nothing."""
    if os.name == "nt":
        return f'"{printable(text)}"'
    if text.isprintable():
        return shlex.quote(text)
    plain = (
        chr(b) if 32 <= b < 127 and b not in b"'\\!" else f"\\x{b:02x}" for b in os.fsencode(text)
    )
    return f"$'{''.join(plain)}'"


def quoted(path: str | os.PathLike[str]) -> str:
    """A path as one word of a command. One that starts with a hyphen is not taken for a flag."""
    text = os.fspath(path)
    return shell_word(os.path.join(".", text) if text.startswith("-") else text)  # noqa: PTH118
