"""A Ray Dataset as a Source. One program starts Ray and runs all the checks, which are below."""

import functools
import json
import os
import re
import sys
import traceback
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import pyarrow as pa
import pytest
from isolation import isolated

import tutelage
from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.data import ray_data
from tutelage.data.dataset import facts
from tutelage.data.formats.own import parquet_writer

CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function


def assert_same(found, wanted):
    assert len(found) == len(wanted)
    for mine, theirs in zip(found, wanted, strict=True):
        assert (mine.terminated, mine.truncated) == (theirs.terminated, theirs.truncated)
        for name in ("observations", "actions", "rewards", "log_probs", "action_masks"):
            walks = (list(tree.walk(getattr(each, name))) for each in (mine, theirs))
            for (place, leaf), (same_place, same_leaf) in zip(*walks, strict=True):
                assert place == same_place
                np.testing.assert_array_equal(leaf, same_leaf, strict=True)


def log():
    """Twelve episodes of three steps, the even ones terminated."""
    episode, step = np.divmod(np.arange(36), 3)
    return {
        "episode": np.array([f"run{number}" for number in episode]),
        "step": step,
        "obs": np.stack([episode, step], 1).astype(np.float32),
        "action": step % 2,
        "reward": episode + step / 4,
        "terminated": (step == 2) & (episode % 2 == 0),
    }


def spread(columns, seed=0):
    """Shuffled rows in three blocks, in which arrays are Ray's tensors."""
    import ray.data
    from ray.data.block import BlockAccessor

    parts = np.array_split(np.random.default_rng(seed).permutation(len(columns["action"])), 3)
    batches = [{name: values[rows] for name, values in columns.items()} for rows in parts]
    return ray.data.from_arrow(list(map(BlockAccessor.batch_to_block, batches)))


def without(name):
    return {key: values for key, values in log().items() if key != name}


@functools.cache
def table_episodes():
    return tutelage.read(pa.table(log() | {"obs": log()["obs"].tolist()}))


@functools.cache
def own():
    """Several shards, with all that a plain table would lose."""
    episodes = [
        tutelage.Episode(
            {
                "camera": np.full((5 + number % 2, 4, 4), number, np.uint8),
                "arm": (
                    np.full((5 + number % 2, 2, 3), number / 7, np.float32),
                    np.arange(5 + number % 2),
                ),
            },
            np.arange(5) % 2,
            np.full(5, number / 3, np.float32),
            terminated=number < 3,
            truncated=number >= 3,
            action_masks=np.ones((5 + number % 2, 2), bool) if number else None,
            log_probs=-np.ones(5) if number > 3 else None,
        )
        for number in range(6)
    ]
    stated = {"action_space": gymnasium.spaces.Discrete(2), "action_labels": ["wait", "go"]}
    with mock.patch.object(parquet_writer, "SHARD_BYTES", 1500):
        parquet_writer.write_shards(tutelage.Dataset(episodes, env_id="Arm", **stated), Path("own"))
    return tutelage.read("own")


def own_rows():
    import pyarrow.parquet as pq

    own()
    return pq.read_table("own")


@check
def a_table_is_read_as_a_dataframe_is_in_any_order():
    wanted = [
        tutelage.Episode(
            np.float32(e.observations), e.actions, e.rewards, e.terminated, e.truncated
        )
        for e in table_episodes()
    ]
    assert [episode.observations[0, 0] for episode in wanted] == list(range(12))
    for seed in range(2):
        assert_same(tutelage.read(spread(log(), seed)), wanted)


@check
def images_keep_their_shape_and_options_name_columns():
    pixels = np.random.default_rng(0).integers(256, size=(36, 16, 20, 3), dtype=np.uint8)
    found = tutelage.read(spread(without("obs") | {"eye": pixels}), observations="eye")
    np.testing.assert_array_equal(found[11].observations, pixels[33:], strict=True)


@check
def nan_leaves_a_last_row_with_only_the_final_observation():
    last = log()["step"] == 2
    ends = {name: np.where(last, np.nan, log()[name]) for name in ("action", "reward")}
    found = tutelage.read(spread(log() | ends))
    assert [(len(e), len(e.observations)) for e in found] == [(2, 3)] * 12


@check
def an_order_that_cannot_be_known_is_refused():
    for missing in ("episode", "step"):
        with pytest.raises(InputError, match=f"no column of {missing}s.*data.options.{missing}="):
            tutelage.read(spread(without(missing)))
    with pytest.raises(InputError, match="episode run0, time 0 has the same 'time' as another"):
        tutelage.read(spread(without("step") | {"time": log()["step"] // 2}))
    counted = spread(without("episode") | {"step": np.arange(36), "truncated": log()["step"] == 2})
    found = tutelage.read(counted, episode=[])
    assert [e.observations.tolist() for e in found] == log()["obs"].reshape(12, 3, 2).tolist()


@check
def faults_name_their_cause():
    import ray.data

    bad = log() | {"reward": np.where(np.arange(36) == 7, np.inf, 0)}
    with pytest.raises(InputError, match="episode run2, step 1, column 'reward': inf"):
        tutelage.read(spread(bad))
    with pytest.raises(InputError, match=r"no option 'rewards'\. Did you mean 'reward'"):
        tutelage.read(spread(log()), rewards="reward")
    with pytest.raises(InputError, match="has no rows"):
        tutelage.read(ray.data.from_arrow(pa.table({"obs": []})))
    with pytest.raises(InputError, match=r"failed \(KeyError: 'speed'\)"):
        tutelage.read(spread(log()).map(lambda row: row["speed"]))
    turned = [spread(log() | {"obs": np.ones((36, *shape))}) for shape in ((2, 3), (3, 2))]
    with pytest.raises(InputError, match="tensors of 'obs' differ in shape"):
        tutelage.read(ray.data.from_arrow_refs([r for d in turned for r in d.to_arrow_refs()]))


@check
def the_remedy_for_one_that_is_too_large_works():
    large = spread(log())
    with mock.patch.object(ray_data, "MAX_BYTES", 500), pytest.raises(InputError, match="of 500"):
        tutelage.read(large)
    large.repartition(2, keys=["episode"]).write_parquet("parts")
    assert_same(sorted(tutelage.read("parts"), key=lambda e: e.rewards[0]), tutelage.read(large))


@check
def the_source_in_the_manual_gives_the_episodes_of_our_folder():
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text()
    Path("logs.py").write_text("import ray.data\n" + re.search("```py\n(.*?)```", page, re.S)[1])
    wanted = own()[2:]
    found = tutelage.read("logs:recent", path="own")
    assert_same(found, wanted)
    assert facts(found) | {"name": ""} == facts(wanted) | {"name": ""}


@check
def our_rows_survive_maps_and_shuffles():
    import ray.data

    shuffled = own_rows().take(np.random.default_rng(0).permutation(30))
    rows = ray.data.from_arrow([shuffled[:1], shuffled[1:12], shuffled[12:]])
    for mapped in (
        rows.map(lambda row: row),
        rows.map_batches(lambda batch: batch, batch_size=None),
    ):
        assert_same(tutelage.read(mapped, like="own"), own())
    with pytest.raises(InputError, match="option `like`"):
        tutelage.read(rows)


@check
def our_episodes_are_never_joined():
    import ray.data

    found = tutelage.read(ray.data.from_arrow(own_rows().take([0, 1, 7, 9])), like="own")
    assert [e.observations["arm"][1].tolist() for e in found] == [[0, 1], [2], [4, 5]]
    assert "split there, 1 time(s)" in found.warnings[0]
    with pytest.raises(InputError, match="episode 1 has step 2 twice"):
        tutelage.read(ray.data.from_arrow(own_rows().take([7, 0, 7])), like="own")
    with pytest.raises(InputError, match="column 'action' is missing"):
        tutelage.read(ray.data.from_arrow(own_rows().drop_columns("action")), like="own")


@check
def inspect_and_convert_take_one_and_leave_it_as_it_was():
    import ray.data

    rows = spread(log())
    before = repr(rows.context), repr(ray.data.DataContext.get_current())
    assert tutelage.inspect(rows)["terminated"] == 6
    tutelage.convert(rows, out="converted")
    assert_same(tutelage.read("converted"), tutelage.read(rows))
    assert (repr(rows.context), repr(ray.data.DataContext.get_current())) == before


@check
def a_run_keeps_the_rows_that_it_learned_from():
    noisy = spread(log()).map(lambda row: row | {"reward": np.random.default_rng().random()})
    earlier = tutelage.read(noisy)
    tutelage.train(algo="bc", data=noisy, steps=2, out="run", settings={"learner.hidden": [4]})
    assert (tutelage.read("run/given-data-0").returns != earlier.returns).all()
    tutelage.resume("run", steps=3)  # It refuses data that has changed.


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray_data")
    isolated(__file__, cwd=folder)
    return json.loads((folder / "failures.json").read_text())


@pytest.mark.parametrize("name", CHECKS)
def test_with_ray(name, failures):
    assert failures[name] is None, failures[name]


if __name__ == "__main__":
    from tutelage.cluster.connection import connected

    table_episodes()
    assert "ray" not in sys.modules
    os.environ["RAY_DATA_PARQUET_FOOTER_NUM_ACTORS"] = "1"  # Each is a process to start.
    outcomes = dict.fromkeys(CHECKS)
    with connected(None, cpus=2):
        for name, function in CHECKS.items():
            try:
                function()
            except (Exception, pytest.fail.Exception):
                outcomes[name] = traceback.format_exc()
        left_over = spread(log())
    with pytest.raises(InputError, match="not running"):
        tutelage.read(left_over)
    Path("failures.json").write_text(json.dumps(outcomes))
