"""A formula is arithmetic and comparisons over columns, and nothing else."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import tutelage
from tutelage import InputError
from tutelage.config.text import parse_pairs
from tutelage.core.terminal import set_flag

pytestmark = pytest.mark.usefixtures("here")

TABLE = """\
Time,SAT.PV,Außen temp (°C),valve,MODE
2026-01-05 00:00,1,10,20.5,AUTO
2026-01-05 00:01,4,20,40.5,MAN
2026-01-05 00:02,9,30,60.5,AUTO
"""


def read(table=TABLE, **options):
    Path("log.csv").write_text(table, encoding="utf-8")
    return tutelage.read("log.csv", observations=["SAT.PV", "Außen*"], actions="valve", **options)


@pytest.mark.parametrize(
    ("formula", "rewards"),
    [
        ("-abs(next(`SAT.PV`) - 5) - 0.1 * valve", [-3.05, -8.05]),
        ("next(`SAT.PV` - valve / 2)", [-16.25, -21.25]),
        ("sqrt(`SAT.PV`) ** 3 % 5", [1, 3, 2]),
        ("`Außen temp` + `außen temp (°C)`", [20, 40, 60]),
        ("2 * (MODE == 'AUTO') - (`SAT.PV` > 3)", [2, -1, 1]),
        ("1 < `SAT.PV` <= 4 or not 'MAN' != MODE or valve > 60 and `SAT.PV`", [0, 1, 1]),
        (
            "max(`SAT.PV`, 2, valve − 55) + clip(valve, 30, 50) + min(0, log(exp(-1)))",
            [31, 43.5, 58],
        ),
        ("-1", [-1, -1, -1]),
        ("MODE == 'TRIP'", [0, 0, 0]),
    ],
)
def test_values_worked_out_on_paper(formula, rewards):
    (stretch,) = read(reward_formula=formula)
    assert stretch.rewards == pytest.approx(rewards)
    assert len(stretch.observations) == 3
    assert stretch.actions[:, 0].tolist() == [20.5, 40.5, 60.5][: len(rewards)]


@pytest.mark.parametrize(
    ("formula", "place", "cause"),
    [
        ("`Außen temp` + `SAT.PW`", "`SAT.PW`", "has no column 'SAT.PW'. Did you mean 'SAT.PV'"),
        ("1 + SAT.PV", "SAT.PV", "backticks"),
        ("valve.__class__", "valve.__class__", "no attributes"),
        ("__import__('os').mkdir('marker')", "__import__('os').mkdir", "no attributes"),
        ("2 * open('marker', 'w')", "open", "not allowed.*abs, clip"),
        ("(lambda: 1)()", "(lambda: 1)()", "not arithmetic"),
        ("valve[0]", "valve[0]", "not arithmetic"),
        ("[x for x in valve]", "[x for x in valve]", "not arithmetic"),
        ("abs(x=valve)", "abs(x=valve)", "not arithmetic"),
        ("valve ^ 2", "valve ^ 2", r"Use \*\* for a power"),
        ("next(next(valve))", "next(valve)", "one row ahead"),
        ("abs(valve, 2)", "abs(valve, 2)", "takes 1 value"),
        ("'SAT.PV' * 2", "'SAT.PV'", "backticks"),
        ("valve + MODE", "MODE", "holds text, such as 'AUTO'"),
        ("valve == 'open'", "'open'", "holds numbers"),
        ("MODE = 'AUTO'", "=", "compare with =="),
    ],
)
def test_anything_else_is_refused_at_its_place(formula, place, cause, here):
    with pytest.raises(InputError, match=cause) as refusal:
        read(reward_formula=formula)
    *_, shown, marks = str(refusal.value).splitlines()
    assert shown[marks.index("^") : len(marks)] == place
    assert not (here / "marker").exists()


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("9 ** 9 ** 9 ** 9", "line 2: `reward_formula` gives inf"),
        ("1 / (`SAT.PV` - 4)", "line 3: `reward_formula` gives inf, where SAT.PV is 4"),
        ("-" * 500 + "1", "deeper than 100"),
        ("(" * 1000 + "1" + ")" * 1000, "cannot be read"),
        ("1 + " * 2000 + "1", "at most 4,000 characters"),
    ],
    ids=lambda text: text[:12],
)
def test_what_has_no_value_or_no_end_is_refused(formula, cause):
    with pytest.raises(InputError, match=cause):
        read(reward_formula=formula)


@pytest.mark.parametrize("formula", ["`SAT.PV` > 3", "MODE == 'AUTO'", "'A' == a or b == 'B'"])
def test_the_command_line_takes_a_formula_as_it_stands_or_in_quotes(formula):

    key = "data.options.where"
    assert parse_pairs([f"{key}={formula}"]) == {key: formula}
    assert parse_pairs(shlex.split(set_flag(key, formula))[1:]) == {key: formula}


def test_where_cuts_the_log_at_the_rows_that_it_drops():
    log = read(where="MODE == 'AUTO'")
    assert [np.ravel(each.actions).tolist() for each in log] == [[20.5], [60.5]]
    with pytest.raises(InputError, match="holds in no row"):
        read(where="valve > 100")
    with pytest.raises(InputError, match="MODE holds 'AUTO', 'MAN'"):
        read(where="MODE == 'Cascade'")


def test_text_is_compared_without_regard_to_case():
    mixed = TABLE.replace("60.5,AUTO", "60.5,Auto")
    assert read(mixed, reward_formula="MODE == 'auto'")[0].rewards.tolist() == [1, 0, 1]
    assert read(mixed, reward_formula="MODE != 'AUTO'")[0].rewards.tolist() == [0, 1, 0]
