"""A historian's export, with its outages, bad cells and changes of the clock."""

import datetime
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tutelage
from tutelage import InputError

pytestmark = pytest.mark.usefixtures("here")

OPTIONS = {"observations": ["T.PV"], "actions": "T.OP", "reward_formula": "next(`T.PV`)"}
NIGHT = datetime.datetime(2026, 10, 25)


def wide(minutes, values=None, **cells):
    """Unless `values` are given, the measurement counts the rows, and the action is half more."""
    rows = [
        [
            NIGHT + datetime.timedelta(minutes=minute),
            cells.get(f"pv{n}", n),
            cells.get(f"op{n}", n + 0.5),
        ]
        for n, minute in zip(values or range(len(minutes)), minutes, strict=True)
    ]
    return write(["Timestamp", "T.PV", "T.OP"], rows)


def long(samples, *more):
    rows = [[NIGHT + datetime.timedelta(seconds=second), *rest] for second, *rest in samples]
    return write(["Time", "Tag", "Value", *more], rows)


def write(header, rows):
    Path("log.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))
    return "log.csv"


def seen(source, **options):
    """The observations of each stretch. Every reward must be the one that follows."""
    log = tutelage.read(source, **OPTIONS | options)
    for each in log:
        assert each.rewards.tolist() == np.ravel(each.observations)[1:].tolist()
        assert each.truncated and not each.terminated
    return [np.ravel(each.observations).tolist() for each in log]


def test_no_step_crosses_an_outage():
    assert seen(wide([0, 1, 2, 3, 50, 51, 52])) == [[0, 1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("bad", ["", "Bad Input", "#N/A", "NaN", "I/O Timeout", "inf", "Calc Off"])
def test_a_bad_cell_is_refused_held_or_split_at(bad):
    log = wide(range(8), pv3=bad, op6=bad)
    with pytest.raises(InputError, match=r"line 5, column 'T\.PV'.*missing=hold.*missing=split"):
        seen(log)
    assert seen(log, missing="hold") == [[0, 1, 2, 2, 4, 5, 6, 7]]
    held = tutelage.read(log, **OPTIONS, missing="hold")
    assert held[0].actions[5:, 0].tolist() == [5.5, 5.5]
    assert "1 in 'T.PV', 1 in 'T.OP'" in held.warnings[0]
    assert seen(log, missing="split") == [[0, 1, 2], [4, 5]]


def test_no_value_is_held_across_an_outage_or_from_the_future():
    log = wide([0, 1, 2, 3, 50, 51, 52], pv0="Bad", pv4="Bad")
    assert seen(log, missing="hold") == [[1, 2, 3], [5, 6]]


def test_a_column_with_no_good_value_is_named():
    with pytest.raises(InputError, match=r"'T\.PV' has no good value"):
        seen(wide(range(3), pv0="Bad", pv1="Bad", pv2=""), missing="hold")


def test_the_newest_row_may_come_first():
    log = wide([4, 3, 2, 1, 0], [4, 3, 2, 1, 0], pv2="")
    assert seen(log, missing="hold") == [[0, 1, 1, 3, 4]]


def test_a_change_of_the_clock_neither_reorders_nor_joins_rows():
    autumn = [*range(100, 180), *range(120, 200)]
    assert seen(wide(autumn)) == [list(range(160))]
    spring = [*range(100, 120), *range(180, 200)]
    assert seen(wide(spring)) == [list(range(20)), list(range(20, 40))]


def test_an_hour_that_came_twice_and_was_sorted_gives_no_false_step():
    minutes = [*range(180), *range(120, 400)]
    order = np.argsort(minutes, kind="stable").tolist()
    stretches = seen(wide([minutes[n] for n in order], order))
    assert stretches == [list(range(121)), list(range(239, 460))]


def test_a_repeated_row_counts_once_and_a_repeated_time_cuts():
    assert seen(wide([0, 1, 1, 2, 3, 4], [0, 1, 1, 2, 3, 4])) == [[0, 1, 2, 3, 4]]
    assert seen(wide([0, 1, 2, 2, 3, 4])) == [[0, 1, 2], [3, 4, 5]]


def test_a_clock_that_is_coarser_than_the_steps_keeps_their_order():
    assert seen(wide([0, 0, 0, 1, 1, 1, 2, 2, 2])) == [list(range(9))]
    assert seen(wide([int(0.8 * n) for n in range(600)])) == [list(range(600))]


def test_a_log_that_was_exported_twice_counts_once():
    twice = [n // 2 for n in range(40)]
    assert seen(wide(twice, twice)) == [list(range(20))]


@pytest.mark.parametrize("period", [None, 60])
@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Date,Time", "%Y-%m-%d,%H:%M:%S"),
        ("t_stamp", "%Y-%m-%d %H:%M"),
        ("Time", "%d-%b-%y %H:%M:%S"),
    ],
)
def test_an_outage_of_a_whole_day_is_seen_however_the_times_are_written(header, form, period):
    times = (NIGHT + datetime.timedelta(minutes=n) for n in (600, 601, 602, 2043, 2044, 2045))
    rows = [[time.strftime(form), n, n + 0.5] for n, time in enumerate(times)]
    units = [*["UTC"] * len(header.split(",")), "°C", "%"]
    assert seen(write([header, "T.PV", "T.OP"], [units, *rows]), period=period) == [
        [0, 1, 2],
        [3, 4, 5],
    ]


def test_times_that_are_plain_numbers_take_a_period_in_their_units():
    log = write(["Time (min)", "T.PV", "T.OP"], [[n, n, n + 0.5] for n in range(7)])
    assert seen(log, period=2) == [[0, 2, 4, 6]]
    with pytest.raises(InputError, match=r"plain numbers.*period=1\.0"):
        seen(log, period="2min")


def test_partial_splits_a_process_at_its_bad_cells():
    assert seen(wide(range(6), pv2="Bad Input"), partial=True) == [[0, 1], [3, 4, 5]]


def test_an_empty_cell_of_a_full_column_stays_bad_on_a_period():
    assert seen(wide(range(20), pv2=""), period=60, missing="split") == [[0, 1], list(range(3, 20))]


SAMPLES = [
    (0, "T.PV", 1),
    (50, "T.OP", 10.5),
    (70, "T.PV", 2),
    (110, "T.PV", 3),
    (181, "T.OP", 20.5),
    (240, "T.PV", 4),
    (290, "T.PV", 5),
    (295, "Mode", "AUTO"),
]


@pytest.mark.parametrize("order", ["time", "tag"])
def test_the_long_form_holds_each_tags_latest_sample_and_never_a_later_one(order):
    log = long(sorted(SAMPLES, key=lambda sample: sample[order == "tag"]))
    assert seen(log, period="1min") == [[1, 3, 3, 4, 5]]
    (stretch,) = tutelage.read(log, **OPTIONS, period=60)
    assert stretch.actions[:, 0].tolist() == [10.5, 10.5, 10.5, 20.5]
    with pytest.raises(InputError, match=r"one sample a row.*data\.options\.period=\d+"):
        seen(log)
    with pytest.raises(InputError, match="Give a longer one"):
        seen(log, period="1ms")


def scans(minutes, jitter=0):
    rng = np.random.default_rng(0)
    return [
        (60 * minute + round(rng.uniform(-jitter, jitter)), tag, n + half)
        for n, minute in enumerate(minutes)
        for tag, half in (("T.PV", 0), ("T.OP", 0.5))
    ]


def test_tags_that_are_stamped_a_little_apart_stay_in_one_row():
    (stretch,) = tutelage.read(long(scans(range(300, 400), jitter=5)), **OPTIONS, period=60)
    assert stretch.observations[:, 0].tolist() == list(range(100))
    assert (stretch.actions == stretch.observations[:-1] + 0.5).all()


def test_the_long_form_is_cut_at_an_outage_and_at_an_hour_that_came_twice():
    log = long(scans([*range(30), *range(90, 180), *range(120, 200)]))
    assert seen(log, period=60) == [list(range(30)), list(range(30, 60)), list(range(180, 200))]


@pytest.mark.parametrize("by", ["time", "tag"])
def test_files_in_the_long_form_are_read_as_one(by):
    Path("folder").mkdir()
    for number, sample in enumerate(SAMPLES):
        name = f"folder/{number // 3 if by == 'time' else sample[1]}.csv"
        _, line = Path(long([sample])).read_text().splitlines()
        with Path(name).open("a") as file:
            file.write("Time,Tag,Value\n" * (not file.tell()) + line + "\n")
    assert seen("folder", period=60) == [[1, 3, 3, 4, 5]]


@pytest.mark.parametrize(("bad", "good"), [("Bad", "Good"), (0, 192)])
def test_a_sample_of_bad_quality_is_a_bad_cell(bad, good):
    samples = [(*each, bad if each[2] == 2 else good) for each in scans(range(5))]
    assert seen(long(samples, "Quality"), period=60, missing="hold") == [[0, 1, 1, 3, 4]]


def test_a_wide_table_is_put_on_a_longer_period():
    assert seen(wide(range(10)), period="3min") == [[0, 3, 6, 9]]


def test_a_frame_with_decimal_commas_and_whole_percents_reads_as_quantities():
    frame = pd.DataFrame({"T.PV": ["1,5", "Bad Input"] * 20, "T.OP": range(40)})
    log = tutelage.read(frame, **OPTIONS, missing="hold")
    assert set(log[0].rewards) == {1.5} and log.action_space.shape == (1,)
    assert len(pickle.loads(pickle.dumps(log[0]))) == 39  # As for a worker.


def test_a_formula_serves_a_table_of_episodes_too():
    rows = [[n // 3, n, n + 0.5, int(n == 2)] for n in range(6)]
    log = tutelage.read(write(["episode", "T.PV", "T.OP", "terminated"], rows), **OPTIONS)
    assert [(each.rewards.tolist(), each.terminated) for each in log] == [
        ([1, 2], True),
        ([4, 5], False),
    ]


def test_a_text_action_that_looks_like_a_fault_is_none():
    rows = [
        [NIGHT + datetime.timedelta(seconds=n), n, name]
        for n, name in enumerate(["none", "up"] * 3)
    ]
    log = tutelage.read(write(["time", "obs", "action"], rows))
    assert (log.steps, log.action_labels) == (6, ("none", "up"))


def test_a_converted_log_keeps_its_steps():
    log = wide([0, 1, 2, 3, 50, 51, 52])
    tutelage.convert(log, out="kept", settings={"data.options": OPTIONS})
    assert [each.rewards.tolist() for each in tutelage.read("kept")] == [[1, 2, 3], [5, 6]]
