"""The generated pages are those of today's code, and the table of metrics is complete."""

import ast
import dataclasses
import runpy
from pathlib import Path
from typing import Annotated, Literal

import pytest
from msgspec import Meta

from tutelage.envs.unity.parameters import LESSON
from tutelage.store.metrics import METRICS

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src" / "tutelage"

# The code that makes metrics, with the prefixes that its bare names gain on their way to the log.
# The first match counts. Elsewhere, only a key with a slash is a metric.
PREFIXES = {
    "learners/flow.py:score": ["held_out/"],
    "learners/bc.py:score": ["policy/", "held_out/"],
    "maths/losses.py:": ["policy/", "held_out/"],
    "judge/agreement.py:": ["held_out/"],
    "maths/adversarial.py:": ["REWARD/"],
    "rewards/": ["REWARD/"],
    "parts/rewarding.py:": ["REWARD/"],
    "parts/adversary.py:": ["REWARD/"],
    "losses/": ["LOSS/"],
    "parts/side_losses.py:": ["LOSS/"],
    "parts/context.py:": ["LOSS/"],
    "learners/": [""],
    "explore/": [""],
    "parts/": [""],
    "training/loop.py:_snapshot": [""],
    "training/loop.py:_log": [""],
    "training/loop.py:_measure": [""],
    "collect/statistics.py:take_metrics": [""],
}
TAKEN_OUT_AGAIN = {"advantage", "value_target", "log_prob", "excess"}


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(ROOT / "docs" / "generate.py"))


def keys_written(function):
    """Of f"{name}/loss", the key is "loss"."""
    for node in ast.walk(function):
        match node:  # A game's own names follow ours.
            case ast.DictComp(ast.JoinedStr([ast.Constant("game/"), ast.FormattedValue()])):
                yield "game/KEY"
            case ast.DictComp(ast.BinOp(ast.Name("LESSON"))):
                yield f"{LESSON}NAME"
        stored = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        for key in node.keys if isinstance(node, ast.Dict) else [node.slice] if stored else []:
            match key:
                case ast.Constant(str(text)):
                    yield text
                case ast.JoinedStr([ast.FormattedValue(), ast.Constant(text)]) if text[0] == "/":
                    yield text[1:]


def names_logged(file, code):
    for function in (n for n in ast.walk(ast.parse(code)) if isinstance(n, ast.FunctionDef)):
        place = f"{file}:{function.name}"
        prefixes = next((PREFIXES[start] for start in PREFIXES if place.startswith(start)), [])
        for key in keys_written(function):
            yield from [key] if "/" in key else [prefix + key for prefix in prefixes]


def test_the_generated_pages_are_fresh(generator):
    for name, text in generator["pages"]().items():
        assert (ROOT / "docs" / "reference" / name).read_text("utf-8") == text, (
            "Run `make reference`."
        )


def test_the_table_has_the_metrics_that_the_source_logs_and_no_others():
    files = {path.relative_to(SOURCE).as_posix(): path for path in SOURCE.rglob("*.py")}
    logged = {
        name
        for file, path in files.items()
        if not file.startswith(("data/", "exporting/", "reporting/"))
        for name in names_logged(file, path.read_text("utf-8"))
    }
    assert logged - TAKEN_OUT_AGAIN == {name for topic in METRICS.values() for name in topic}


def test_a_new_metric_is_noticed_however_it_is_written():
    code = "def update(m): m['a'] = m['read']; return {'critic/b': 1, f'{name}/c': 2}"
    assert set(names_logged("rewards/new.py", code)) == {"REWARD/a", "critic/b", "REWARD/c"}
    assert set(names_logged("run/new.py", code)) == {"critic/b"}


@dataclasses.dataclass
class Parent:
    rate: Annotated[float, Meta(gt=0, le=1)] = 0.5
    """Over two
    lines."""
    mode: Literal["a", "b"] | None = None


@dataclasses.dataclass
class Child(Parent):
    rate: Annotated[float, Meta(gt=0, le=1)] = 1.0
    mode: str = dataclasses.field(default="a", init=False)


def test_parts_share_a_row_and_inherit_its_meaning(generator):
    parts = {"parent": Parent, "child": Child}
    table = generator["_side_by_side"]({k: generator["_settings_of"](v) for k, v in parts.items()})
    assert table.splitlines()[2:] == [
        "| `mode` | None for `parent` | `a`, `b` |  |",
        "| `rate` | 1 for `child`; 0.5 for the others | number > 0, ≤ 1 | Over two lines. |",
    ]
