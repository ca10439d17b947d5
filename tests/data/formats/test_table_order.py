"""Which rows of a table make an episode, whatever its ids and its clock do."""

import numpy as np
import pandas as pd
import pytest

import tutelage
from tutelage import InputError


def read(times, ids="a", name="time", **options):
    """Each observation is its row's number in the file."""
    ids = [ids] * len(times) if isinstance(ids, str) else ids
    frame = pd.DataFrame({"episode": ids, name: times, "obs_0": range(len(ids or times))})
    frame.assign(action=0).dropna(axis=1).to_csv("a.csv", index=False)
    return tutelage.read("a.csv", **options)


def rows(*given, **options):
    return [episode.observations.ravel().tolist() for episode in read(*given, **options)]


def runs(*lengths):
    return [part.tolist() for part in np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])]


pytestmark = pytest.mark.usefixtures("here")
RANDOM = np.random.default_rng(0)
NIGHT = pd.date_range("2025-10-26 02:30", periods=6, freq="10min")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx", "frame"])
@pytest.mark.parametrize(
    "ids", [("1.1", "1.10"), ("7", "007"), ("1e3", "1000"), (str(10**22), str(10**22 + 1))]
)
def test_ids_are_text(suffix, ids):
    frame = pd.DataFrame({"episode": np.repeat(ids, 2), "obs": range(4), "action": 0})
    save = {
        "csv": frame.to_csv,
        "jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
        "parquet": frame.to_parquet,
        "xlsx": frame.to_excel,
    }.get(suffix)
    if save:
        save(f"a.{suffix}")
    assert [len(episode) for episode in tutelage.read(f"a.{suffix}" if save else frame)] == [2, 2]


@pytest.mark.parametrize("ids", [("1.1", "1.10"), (10**22, 10**22 + 1), (2**63, 2**63 + 1)])
def test_ids_that_json_holds_as_numbers_are_taken_as_written(here, ids):
    lines = [f'{{"episode": {each}, "obs": 1, "action": 0}}\n' for each in ids]
    (here / "a.jsonl").write_text("".join(lines))
    assert len(tutelage.read("a.jsonl")) == 2


def test_ids_that_were_rounded_are_refused():
    with pytest.raises(InputError, match=r"line 2.*rounded.*episode=\[\]"):
        read([None] * 2, "1.23457E+17")
    with pytest.raises(InputError, match="rounded"):
        tutelage.read(pd.DataFrame({"ep": np.float32([2**24, 2**24 + 1]), "obs": 1, "act": 0}))


@pytest.mark.parametrize("ids", ["a", None])
@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("time", ["23:59:58", "23:59:59", "00:00:00", "00:00:01"]),
        ("time", ["11:59:58 PM", "11:59:59 PM", "12:00:00 AM", "12:00:01 AM"]),
        ("time", [86399.7, 86399.8, 86399.9, 0.0, 0.1]),
        ("time", [(2**32 - 50 + 20 * n) % 2**32 for n in range(6)]),
        ("time", [*NIGHT[:3], *(NIGHT[3:] - pd.Timedelta("1h"))]),
        ("time", ["02:00:00", "02:30:00", "02:00:00", "02:30:00", "03:00:00"][1:]),
        ("step", [n % 256 for n in range(250, 800)]),
        ("step", [32766, 32767, -32768, -32767]),
    ],
)
def test_a_clock_that_wraps_keeps_its_order(name, times, ids):
    assert rows(times, ids, name) == runs(len(times))
    assert "wraps" in read(times, ids, name).warnings[0]


@pytest.mark.parametrize(
    ("name", "times", "lengths"),
    [
        ("step", [*range(5), *range(3)], (5, 3)),
        ("step", [*range(1000), *range(1000)], (1000, 1000)),
        ("step", [0, 1, 0, 1, 0, 1], (2, 2, 2)),
        ("time", [0.0, 0.1, 0.0, 0.1, 0.0, 0.1], (2, 2, 2)),
        ("time", [*np.arange(30) / 10 + 0.003, *np.arange(20) / 10 + 0.001], (30, 20)),
        ("time", [*np.arange(50) / 10, *np.arange(30, 60) / 10 + 0.013], (50, 30)),
        ("step", [775, 776, 777, 0, 1, 2], (3, 3)),
        ("step", [*range(20), *range(21, 40)], (20, 19)),
        ("step", [0, 4, 8, 12, 20, 24], (4, 2)),
        ("time", [n / 10 for n in range(40) if n != 20], (20, 19)),
        ("time", [n + 3600 * (n // 4) for n in range(16)], (4, 4, 4, 4)),
        (
            "time",
            np.cumsum(RANDOM.exponential(size=200)) + 3600 * (np.arange(200) > 99),
            (100, 100),
        ),
        ("time", ["23:00:00", "23:00:01", "23:00:02", "01:00:00", "01:00:01"], (3, 2)),
    ],
)
def test_a_restart_or_a_gap_cuts_the_episode(name, times, lengths):
    assert rows(times, name=name) == runs(*lengths)
    assert f"line {lengths[0] + 2}" in read(times, name=name).warnings[0]


@pytest.mark.parametrize(
    "times",
    [
        np.arange(0, 4000, 4),
        np.arange(2000) + RANDOM.normal(0, 0.1, 2000),
        np.arange(2000) + RANDOM.uniform(-0.4, 0.4, 2000),
        np.arange(100) + 0.9 * (np.arange(100) == 50),
        np.cumsum(RANDOM.exponential(size=2000)),
        np.cumsum(RANDOM.integers(1, 5, 2000)),
        np.round(np.arange(2000) * 33.37),
        np.cumsum([0.1] * 500 + [1.0] * 20),
        pd.bdate_range("2024-01-01", periods=200),
        pd.date_range("2024-01-01", periods=30, freq="MS"),
    ],
)
def test_jitter_strides_and_uneven_times_are_no_gaps(times):
    data = read(times, name="t")
    assert (len(data), data.warnings) == (1, ())


def test_the_longest_interval_can_be_stated():
    times = ["10:00:00", "10:00:01", "10:00:02", "10:00:03", "10:00:13", "10:01:00"]
    assert rows(times, max_gap=10) == runs(5, 1)
    assert rows(times, max_gap="none") == runs(6)


def test_what_lies_across_a_gap_is_no_final_observation(here):
    (here / "a.csv").write_text("step,obs,action\n0,0,0\n1,1,0\n2,2,0\n9,9,\n")
    assert [e.observations.tolist() for e in tutelage.read("a.csv")] == [[0, 1, 2]]


@pytest.mark.parametrize("name", ["step", "time"])
@pytest.mark.parametrize("size", [2, 3, 4, 5, 8, 60])
def test_shuffled_rows_are_put_in_order(name, size):
    steps = np.arange(size)
    orders = [steps[::-1], np.roll(steps, size // 2), np.append(steps[::2], steps[1::2])]
    orders += [RANDOM.permutation(size) for _ in range(100)]
    ids = np.repeat(np.arange(len(orders)), size).tolist()
    times = np.concatenate(orders) * (1 if name == "step" else 0.1)
    assert rows(times, ids, name) == [
        (np.argsort(order) + size * n).tolist() for n, order in enumerate(orders)
    ]


def test_shuffled_rows_are_put_in_order_across_midnight():
    times = ["00:00:01", "23:59:58", "00:00:02", "00:00:00", "23:59:59", "23:59:57"]
    assert rows(times) == [[5, 1, 4, 3, 0, 2]]


@pytest.mark.parametrize("times", [[None] * 9, [0, 1, 2] * 3, [n + 0.5 for n in range(9)]])
def test_an_id_that_is_used_again_begins_another_episode(times):
    assert rows(times, list("aaabbbaaa"), "t") == runs(3, 3, 3)


def test_episodes_that_take_turns_in_blocks():
    ids, together = list("aabbaabb"), [[0, 1, 4, 5], [2, 3, 6, 7]]
    assert "interleaved=true" in read([None] * 8, ids).warnings[0]
    assert rows([None] * 8, ids, interleaved=True) == together
    assert rows([0, 1, 0, 1, 2, 3, 2, 3], ids, "step") == together
    assert rows([None] * 3, list("aba"), interleaved=False) == runs(1, 1, 1)
