"""Telling a secret by the name that it stands under, or by its place in a text."""

import re
from collections.abc import Iterator

HIDDEN = "•••"

_ANYWHERE = re.compile(
    r"passw(or)?d|passphrase|passcode|secret(?!ar)|credential|authori[sz]ation|cookie|webhook"
    r"|(api|access|private|licen[cs]e|signing|account)keys?(?!word|board|frame|point)"
)
"""Looked for in a name without its separators."""

_LAST_WORD = re.compile(
    r"\w*token|o?auth|authentication|bearer|creds?|jwt|login|otp|pat|\w*pwd|pw|pass|pin|psk|salt"
    r"|sas|sessionid|sig|signature|licen[cs]e|(auth|app|ssh|aws|master|user)key"
)

_OF_DATA = re.compile(
    r"(obs|observation|state|action|reward|done|goal|info|image|pixel|camera|depth|mask|filter"
    r"|sort|group|index|column|feature|input|output|target|dict|episode|step|time|label|metric"
    r"|data|dataset|split|lookup|rng|prng|random|left|right|up|down|jump|quit|reset|num|n|max|min"
    r"|has|pad|eos|bos|unk|cls|sep|start|end|stop|per|forward|backward|low|high|band|single|multi"
    r"|render)s?"
)
"""Before `key`, `token` or `pass`, these tell of something other than a login."""

_VALUE = r"""(?:"(?:\\.|[^"\\\n]){0,4096}+"|'(?:\\.|[^'\\\n]){0,4096}+'|\{[^{}\n]{0,4096}+\}"""
_VALUE += r"""|\[[^\[\]\n]{0,4096}+\]|\([^()\n]{0,4096}+\))"""

_NAMED = re.compile(
    r"""(?<![\w.-])(?:(?P<flag>--[\w-]++)[ ]++(?!-)"""
    r"""|(?P<name>[\w.-]++)(?:\\?["'][ ]?:[ ]?|:[ ]|[ ]?=[ ]?))"""
)
_AFTER_NAME = re.compile(rf"""{_VALUE}|(?:(?:Bearer|Basic|Token)[ ])?[^\s&;]++""")
_BETWEEN_SEMICOLONS = re.compile(rf"{_VALUE}|[^;\n]{{1,256}}+(?=;|$)")

_PLACED = [
    re.compile(pattern)
    for pattern in (
        r"://(?![^\s/:@]{1,256}+:\d{1,5}+/)([^\s/:@]{0,256}+:\S{1,512})@",
        r"://([^\s/:?#]{1,512})@",
        r"(?<![^\s'\"=(\[])[\w.-]{1,64}+:(?!//)(\S{1,256})@(?=\w)",
        r"\bBearer ([\w.~+/=-]{8,}+)",
        r"(?<![\w-])((?:sk-|gh[pousr]_|github_pat_|glpat-|xox[abpr]-)[\w-]{20,}+)",
        r"(?<![\w-])(hf_[A-Za-z0-9]{30,}+|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}+\.[\w.-]{8,}+)",
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----([^-]++)",
    )
]
"""Logins in URLs and connection strings, and the shapes of well-known tokens."""

_PLACEHOLDERS = ("VALUE", "PATH", "None", "null", "true", "false", "True", "False")

_NO_VALUES = (HIDDEN, "Box(", "Discrete(", "MultiDiscrete(", "MultiBinary(", "Text(")
"""An observation may well have a part that is named `key`."""


def is_secret_name(name: object) -> bool:
    """True of `api_key`, `X-Api-Key` and `db.password`, but not of `obs_key` or `max_tokens`."""
    return any(map(_is_secret_part, str(name).split(".")))


def _is_secret_part(name: str) -> bool:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    if _ANYWHERE.search("".join(words)):
        return True
    while words[1:] and words[-1] in ("value", "string", "str", "header", "hex", "b", "base", "v"):
        words.pop()
    before, last = ["", "", *words][-2:]
    if _OF_DATA.fullmatch(before):
        return False
    if last in ("keys", "tokens"):
        return before in ("access", "auth", "api", "bearer", "refresh", "ssh")
    return last == "key" or bool(_LAST_WORD.fullmatch(last))


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the secrets lie that a text gives away by itself. They may overlap."""
    for pattern in _PLACED:
        yield from (found.span(1) for found in pattern.finditer(text))
    end = 0
    for named in _NAMED.finditer(text):
        name = (named["flag"] or named["name"]).rpartition(".")[2]
        if named.start() < end or not is_secret_name(name):
            continue
        if text.startswith(_NO_VALUES, named.end()):
            continue
        found = _BETWEEN_SEMICOLONS.match(text, named.end()) if "=" in named[0] else None
        if not (found and ";" in text[max(named.start() - 2, 0) : found.end() + 1]):
            found = _AFTER_NAME.match(text, named.end())
        if found is None:
            continue
        start, end = found.span()
        if found[0][0] in "'\"" and found[0][0] == found[0][-1]:
            start, end = start + 1, end - 1
        elif found[0][0] not in "{[(":
            end = start + len(found[0].rstrip(".,)]}'\"`"))
        if start < end and text[start:end] not in _PLACEHOLDERS:
            yield start, end
