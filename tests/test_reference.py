"""The generated pages are those of today's code, and the table of metrics is complete."""

import ast
import dataclasses
import re
import runpy
from pathlib import Path
from typing import Annotated, Literal

import pytest
from msgspec import Meta

import tutelage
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
NEVER_LOGGED = {"advantage", "value_target", "log_prob", "excess", "spec"}


@pytest.fixture(scope="module")
def pages():
    return runpy.run_path(str(ROOT / "docs" / "generate.py"))["pages"]()


def rows_of(page, header):
    """The cells of all tables whose first column has this header."""
    tables = re.findall(rf"^\| {header} \|.*\n.*\n((?:\|.*\n)+)", page, re.MULTILINE)
    return [row[2:-2].split(" | ") for table in tables for row in table.splitlines()]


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


def test_the_generated_pages_are_fresh(pages):
    for name, text in pages.items():
        assert (ROOT / "docs" / "reference" / name).read_text("utf-8") == text, (
            "Run `make reference`."
        )


@pytest.mark.parametrize(
    ("page", "header"), [("settings.md", "Key"), ("metrics.md", "Name"), ("commands.md", "Flag")]
)
def test_every_setting_metric_and_flag_has_a_sentence(page, header, pages):
    rows = rows_of(pages[page], header)
    assert len(rows) > 50
    assert [key for key, *_, meaning in rows if not re.fullmatch(r"[A-Z`].+\.", meaning)] == []


def test_every_public_name_has_a_section_and_helpers_of_a_batch_have_none(pages):
    headings = re.findall(r"^### `(.*)`", pages["python.md"], re.MULTILINE)
    assert sorted(headings) == sorted([*tutelage.__all__, "Policy.batch"])
    batch = pages["python.md"].split("### `Policy.batch`")[1].split("###")[0]
    members = ["reset", "act", "probabilities", "log_prob", "features", "q_values"]
    assert re.findall(r"^- `(\w+)", batch, re.MULTILINE) == members


def test_help_leaves_out_what_is_only_for_the_reference(cli, pages):
    assert "`return_histogram`" in pages["commands.md"]
    text = cli("inspect", "--help").out
    assert "Describe recordings" in text and "return_histogram" not in text


def test_the_table_has_the_metrics_that_the_source_logs_and_no_others():
    files = {path.relative_to(SOURCE).as_posix(): path for path in SOURCE.rglob("*.py")}
    logged = {
        name
        for file, path in files.items()
        if not file.startswith(("data/", "exporting/", "reporting/"))
        for name in names_logged(file, path.read_text("utf-8"))
    }
    assert logged - NEVER_LOGGED == {name for topic in METRICS.values() for name in topic}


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


def test_parts_share_a_row_and_inherit_its_meaning(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs")
    from generator.fields import settings_of, side_by_side

    table = side_by_side({"parent": settings_of(Parent), "child": settings_of(Child)})
    assert table.splitlines()[2:] == [
        "| `mode` | None for `parent` | `a`, `b` |  |",
        "| `rate` | 1 for `child`; 0.5 for the others | number > 0, ≤ 1 | Over two lines. |",
    ]
