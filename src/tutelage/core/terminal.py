"""Text from files, made safe to show in a terminal and to paste into a shell."""

import json
import os
import re
import shlex


def one_line(text: str) -> str:
    """Spell out the characters that a terminal would obey or hide, line breaks among them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def printable(text: str) -> str:
    """As `one_line`, but line breaks stay."""
    return "\n".join(map(one_line, text.split("\n")))


def one_message(text: str) -> str:
    """As `one_line`, but a break stays before a line that is indented by two spaces. Our messages
    indent their further lines so, and a name within one can never start what looks like another."""
    return "\n  ".join(map(one_line, text.split("\n  ")))


def foreign(text: str) -> str:
    """A library's warning or a traceback, without the colours that some of them come in."""
    return printable(re.sub(r"\x1b\[[\d;]{0,20}m", "", text).expandtabs(4))


def shell_word(text: str) -> str:
    """Text as one word of a command, from which the shell runs and expands nothing."""
    if os.name == "nt":
        return _windows_word(one_line(text))
    if text.isprintable():
        return shlex.quote(text)
    try:
        encoded = os.fsencode(text)
    except UnicodeEncodeError:
        encoded = text.encode(errors="surrogatepass")
    plain = (chr(b) if 32 <= b < 127 and b not in b"'\\!" else f"\\x{b:02x}" for b in encoded)
    return f"$'{''.join(plain)}'"


def quoted(path: str | os.PathLike[str]) -> str:
    """A path as one word of a command. One that starts with a hyphen is not taken for a flag."""
    text = os.fspath(path)
    return shell_word(os.path.join(".", text) if text.startswith("-") else text)  # noqa: PTH118


def set_flag(key: str, value: object) -> str:
    """The flag that gives a setting this very value, once the shell and YAML have both read it."""
    if isinstance(value, str) and _is_plain_yaml(value):
        text = value
    else:
        as_json = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        text = "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in as_json)
    return f"--set {shell_word(f'{key}={text}')}"


def _is_plain_yaml(text: str) -> bool:
    words = re.fullmatch(r"[A-Za-z/][\w.*/-]*(:[\w.-]+)?", text)
    return words is not None and text.lower() not in ("true", "false", "null")


def _windows_word(text: str) -> str:
    """Double quotes suit both of its shells. What they do not protect is quoted for PowerShell."""
    if re.search(r'["“”„$`%!]', text) is None:
        return f'"{text}"'
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"
