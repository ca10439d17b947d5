"""A formula over a table's columns. Python's parser finds its parts, each of which is checked here
so that a refusal can point at it. simpleeval then evaluates them, on whole columns at once.

A formula may read any of a row's columns, even those that are neither observations nor actions. It
is never run as code, and it may hold only these:

- numbers, and columns, with odd names in backticks: ``valve``, `` `SAT.PV` ``, `` `Outside air` ``;
- the following row's value, as in ``next(`SAT.PV`)``, in which case a stretch's last row gives no
  step;
- the operators `+`, `-`, `*`, `/`, `%` and `**`;
- comparisons, which give 1 or 0, with `and`, `or` and `not`: `MODE == 'AUTO' and 20 < flow < 80`;
- the functions `abs`, `min`, `max`, `clip`, `sqrt`, `exp`, `log`, `tanh`, `sin` and `cos`.

Text is compared without regard to case. In a shell, put a formula with backticks in single quotes.
In YAML, put one that starts with a backtick in double quotes. `convert` keeps the rewards but not
their formula, so train a [model](../guides/plants.md) from the export itself.
"""

import ast
import functools
import operator
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from simpleeval import SimpleEval

from tutelage.core.errors import InputError, suggest
from tutelage.core.words import some_of

MAX_LENGTH, MAX_DEPTH = 4000, 100

FUNCTIONS = {
    **dict.fromkeys(("abs", "sqrt", "exp", "log", "tanh", "sin", "cos", "next"), 1),
    "min": 2,
    "max": 2,
    "clip": 3,
}
"""With the number of values that each takes. `min` and `max` take more too."""

_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_ORDER = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_INSTEAD = {ast.BitXor: "** for a power", ast.BitAnd: "`and`", ast.BitOr: "`or`"}
_QUOTED = re.compile(r"""`([^`]*)`|'[^']*'|"[^"]*\"""")


class Words(NamedTuple):
    """A column of text, as the place of each cell among the `labels`. NaN is an empty cell."""

    codes: Float[Any, " rows"]
    labels: tuple[str, ...]


class Mention(NamedTuple):
    """A column, where the formula names it."""

    column: str
    following: bool
    start: int
    stop: int


class Formula:
    """`setting` names it in messages. A comparison gives 1 where it holds, and 0 elsewhere."""

    def __init__(self, text: object, setting: str) -> None:
        if not isinstance(text, str) or not text.strip() or len(text) > MAX_LENGTH:
            raise InputError(
                f"{setting} must be a formula over the table's columns, of at most {MAX_LENGTH:,} "
                "characters, such as -abs(next(level) - 50) or MODE == 'AUTO'."
            )
        self.text, self.setting = re.sub(r"\s", " ", text.strip()), setting
        self.mentions: list[Mention] = []
        self._compared: dict[Mention, list[ast.expr]] = {}
        """The texts that a column is compared with."""
        # A name in backticks gives way to one of the same length, so that places stay as they are.
        self._source = _QUOTED.sub(
            lambda found: found[0] if found[1] is None else "_" * len(found[0]), self.text
        ).replace("−", "-")
        try:
            with warnings.catch_warnings(action="ignore"):
                parsed = ast.parse(self._source, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            place = min((getattr(error, "offset", 0) or len(self.text)), len(self.text)) - 1
            raise self._refusal(
                place,
                place + 1,
                "it cannot be read here. Check its brackets, compare with ==, and put a name that "
                "has spaces or signs in backticks, as in `Supply temp`",
            ) from None
        self._tree = self._checked(parsed, following=False, depth=0)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(mention.column for mention in self.mentions))

    @property
    def following(self) -> set[str]:
        """The columns that it reads in the following row."""
        return {mention.column for mention in self.mentions if mention.following}

    def unknown(self, column: str, known: Iterable[str], table: str) -> InputError:
        mention = next(each for each in self.mentions if each.column == column)
        problem = f"{table} has no column {column!r}. {suggest(column, list(known)[:200])}"
        return self._refusal(mention.start, mention.stop, problem)

    def check_kinds(self, columns: Mapping[str, Any]) -> None:
        """Text can only be compared with text."""
        for mention in self.mentions:
            values, texts = columns[mention.column], self._compared.get(mention, [])
            if isinstance(values, Words) and not texts:
                problem = (
                    f"this column holds text, such as {values.labels[0]!r}. Compare it with == or "
                    "!= to a text in quotes"
                )
                raise self._refusal(mention.start, mention.stop, problem)
            if texts and not isinstance(values, Words):
                raise self._at(texts[0], f"{mention.column!r} holds numbers. Leave the quotes out")

    def with_words(self, columns: Mapping[str, Any]) -> str:
        """Itself, and what its columns of text hold."""
        held = [
            f"{name} holds {some_of(list(map(repr, values.labels)), 8)}"
            for name, values in columns.items()
            if isinstance(values, Words)
        ]
        return f"{self.text} ({'; '.join(held)})" if held else self.text

    def __call__(
        self,
        now: Mapping[str, Any],
        following: Mapping[str, Any],
        xp: ModuleType = np,
        soften: Callable[[Any, Any], Any] = lambda holds, _: holds,
    ) -> Any:
        """Its value in each row. `soften` is given the outcome of each < or >, and by how much it
        holds, and may lend it a gradient."""

        def ordered(test: Any, sign: int, a: Any, b: Any) -> Any:
            return soften(1.0 * test(a, b), sign * (a - b))

        def equal(a: Any, b: Any) -> Any:
            if isinstance(a, Words):
                same = [n for n, label in enumerate(a.labels) if _folded(label) == _folded(b)]
                return 1.0 * functools.reduce(operator.or_, (a.codes == n for n in same or [-1]))
            return 1.0 * (a == b)

        operators: dict[Any, Any] = {
            kind: functools.partial(ordered, test, 1 if kind in (ast.Gt, ast.GtE) else -1)
            for kind, test in _ORDER.items()
        }
        operators |= {ast.Eq: equal, ast.NotEq: lambda a, b: 1 - equal(a, b)}
        operators |= {ast.Not: lambda x: 1 - x, ast.And: operator.mul, ast.Or: xp.maximum}
        functions = {name: getattr(xp, name) for name in FUNCTIONS.keys() - {"next", "min", "max"}}
        functions |= {
            "min": lambda *values: functools.reduce(xp.minimum, values),
            "max": lambda *values: functools.reduce(xp.maximum, values),
            "number": lambda value: xp.asarray(value, float),
            "truth": lambda value: 1.0 * (value != 0),
        }
        names = {
            str(number): (following if mention.following else now)[mention.column]
            for number, mention in enumerate(self.mentions)
        }
        with np.errstate(all="ignore"):
            return SimpleEval(_ARITHMETIC | operators, functions, names).eval(self.text, self._tree)

    def _checked(self, node: ast.expr, following: bool, depth: int) -> ast.expr:
        """The same in terms that hold for whole columns: `and` and `or` become operators."""
        if depth > MAX_DEPTH:
            raise self._at(node, f"it nests deeper than {MAX_DEPTH} terms. Shorten it")
        check = functools.partial(self._checked, following=following, depth=depth + 1)

        def truth(node: ast.expr) -> ast.expr:
            tested = isinstance(node, ast.Compare | ast.BoolOp)
            return check(node) if tested else _call("truth", check(node))

        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e38:
                return _call("number", ast.Constant(float(value)))
            case ast.Constant(value=str()):
                raise self._at(
                    node, "text can only be compared with a column. A name goes in `backticks`"
                )
            case ast.Name():
                start, stop = self._span(node)
                name = self.text[start:stop].strip("`").strip()
                self.mentions.append(Mention(name, following, start, stop))
                return ast.Name(str(len(self.mentions) - 1))
            case ast.UnaryOp(op=ast.Not()):
                return ast.UnaryOp(node.op, truth(node.operand))
            case ast.UnaryOp(op=sign) if type(sign) in _ARITHMETIC:
                return ast.UnaryOp(sign, check(node.operand))
            case ast.BinOp(op=sign) if type(sign) in _ARITHMETIC:
                return ast.BinOp(check(node.left), sign, check(node.right))
            case ast.BinOp(op=sign) if type(sign) in _INSTEAD:
                raise self._at(node, f"this sign is not allowed. Use {_INSTEAD[type(sign)]}")
            case ast.BoolOp():
                return _joined(node.op, map(truth, node.values))
            case ast.Compare():
                sides = [node.left, *node.comparators]
                tests = zip(node.ops, sides, sides[1:], strict=False)
                return _joined(ast.And(), (self._test(*each, check) for each in tests))
            case ast.Call(func=ast.Name() as function, keywords=[]):
                return self._called(node, function, following, depth)
            case ast.Attribute() | ast.Call(func=ast.Attribute()):
                raise self._at(
                    node.func if isinstance(node, ast.Call) else node,
                    "a formula has no attributes. If this is a column's name, put it in backticks, "
                    "as in `SAT.PV`",
                )
        raise self._at(node, f"this is not arithmetic or a comparison. {_ALLOWED}")

    def _test(
        self, sign: ast.cmpop, left: ast.expr, right: ast.expr, check: Callable[..., ast.expr]
    ) -> ast.expr:
        if not isinstance(sign, ast.Eq | ast.NotEq | ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            raise self._at(right, "only ==, !=, <, <=, > and >= compare. Join several with `or`")
        for column, other in ((left, right), (right, left)):
            is_text = isinstance(other, ast.Constant) and isinstance(other.value, str)
            if is_text and type(sign) not in _ORDER and isinstance(name := check(column), ast.Name):
                text = str(getattr(other, "value", "")).strip()
                self._compared.setdefault(self.mentions[-1], []).append(other)
                return ast.Compare(name, [sign], [ast.Constant(text)])
        return ast.Compare(check(left), [sign], [check(right)])

    def _called(self, node: ast.Call, function: ast.Name, following: bool, depth: int) -> ast.expr:
        name, given = function.id, len(node.args)
        if name not in FUNCTIONS:
            raise self._at(function, f"this function is not allowed. {_ALLOWED}")
        if given != FUNCTIONS[name] and not (name in ("min", "max") and given > 2):
            raise self._at(node, f"{name} takes {FUNCTIONS[name]} value(s), and has {given}")
        if name == "next" and following:
            raise self._at(node, "a formula looks at most one row ahead. Leave one `next` out")
        values = [self._checked(each, following or name == "next", depth + 1) for each in node.args]
        return values[0] if name == "next" else _call(name, *values)

    def _span(self, node: ast.expr) -> tuple[int, int]:
        """In characters, where the parser counts bytes."""
        encoded = self._source.encode()
        start, stop = (len(encoded[:n].decode()) for n in (node.col_offset, node.end_col_offset))
        return start, stop

    def _at(self, node: ast.expr, problem: str) -> InputError:
        return self._refusal(*self._span(node), problem)

    def _refusal(self, start: int, stop: int, problem: str) -> InputError:
        first = max(0, start - 50)
        shown = self.text[first : start + 70]
        marks = " " * (start - first) + "^" * min(stop - start, 70)
        ending = "" if problem.endswith((".", "?")) else "."
        return InputError(
            f"{self.setting}, character {start + 1}: {problem}{ending}\n    {shown}\n    {marks}"
        )


_ALLOWED = (
    "A formula has numbers, columns, + - * / % **, comparisons, and, or, not, and the functions "
    + ", ".join(sorted(FUNCTIONS))
)


def _call(name: str, *values: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name), list(values), [])


def _joined(sign: Any, terms: Iterable[ast.expr]) -> ast.expr:
    """As a balanced tree, so that many terms do not nest deeply."""
    listed = list(terms)
    if len(listed) == 1:
        return listed[0]
    half = len(listed) // 2
    return ast.BinOp(_joined(sign, listed[:half]), sign, _joined(sign, listed[half:]))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
