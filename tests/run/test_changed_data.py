"""Resuming notices changed data, wherever the change is and whatever else is set."""

import os
from pathlib import Path

import pytest

import tutelage
from tutelage import InputError

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")

CHANGED = "has changed since it was trained"


def write(path, changed_row=None, column="action"):
    """Twelve episodes of two steps. A change keeps the file's size and its time."""
    rows = [{"episode": n // 2, "obs_0": n, "action": n % 2, "reward": 1} for n in range(24)]
    if changed_row is not None:
        rows[changed_row][column] ^= 1
    Path(path).parent.mkdir(exist_ok=True)
    lines = [rows[0].keys(), *(row.values() for row in rows)]
    Path(path).write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    os.utime(path, (1, 1))


def test_held_out_and_thinned_steps_and_unused_rewards_count_too():
    write("log.csv")
    run = tutelage.train({"data": {"source": "log.csv", "thin": 2}}, algo="bc", steps=1)
    for row, column in [
        *((row, "action") for row in range(0, 24, 2)),
        (1, "action"),
        (0, "reward"),
    ]:
        write("log.csv", row, column)
        with pytest.raises(InputError, match=CHANGED):
            tutelage.resume(run, steps=2)
    write("log.csv")
    assert tutelage.resume(run, steps=2).updates == 2


def test_a_streamed_file_that_keeps_its_size_and_time():
    for name in "abc":
        write(f"logs/{name}.csv")
    data = {"source": "logs", "stream": True, "shuffle_buffer": 4}
    run = tutelage.train(algo="bc", data=data, steps=1)
    write("logs/c.csv", 23)
    with pytest.raises(InputError, match=CHANGED):
        tutelage.resume(run, steps=2)
    write("logs/c.csv")
    os.utime("logs/c.csv")
    assert tutelage.resume(run, steps=2).updates == 2


def streamed(context):
    while True:
        yield from tutelage.read("log.csv")


def test_a_source_that_gives_other_episodes_after_its_first():
    write("log.csv")
    tutelage.register("source", "streamed", streamed)
    run = tutelage.train(algo="bc", data={"source": "streamed", "shuffle_buffer": 8}, steps=260)
    write("log.csv", 10)
    with pytest.raises(InputError, match=CHANGED):
        tutelage.resume(run, steps=261)
    assert tutelage.resume(run, steps=261, settings={"data": "streamed"}).updates == 261


@pytest.mark.parametrize(
    "setting",
    [
        {"data.shuffle_buffer": 50},
        {"data.thin": 2},
        {"data.options.partial": True},
        {"losses.cloning.data": "other.csv"},
    ],
)
def test_only_naming_the_same_data_again_accepts_a_change(setting):
    write("log.csv")
    write("other.csv")
    config = {"algo": "bc", "data": "log.csv", "losses.cloning.data": "other.csv"}
    run = tutelage.train(config, steps=1)
    write("log.csv", 3)
    with pytest.raises(InputError, match="--set data=PATH"):
        tutelage.resume(run, steps=2, settings=setting)
    write("log.csv")
    assert tutelage.resume(run, steps=2, settings=setting).updates == 2
    write("other.csv", 3)
    with pytest.raises(InputError, match=r"--set losses\.cloning\.data=PATH"):
        tutelage.resume(run, steps=3, settings={"data": "log.csv"})
    assert tutelage.resume(run, steps=3, settings={"losses.cloning.data": "other.csv"}).updates == 3
