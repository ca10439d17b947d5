"""Writing Minari datasets and D4RL's npz files."""

import tempfile
from pathlib import Path

import minari
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from tutelage import Dataset, Episode, read
from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.data.formats.arrays import d4rl_npz_writer
from tutelage.data.formats.minari import writer as minari_writer

SIMPLE = st.sampled_from(
    [
        spaces.Box(-np.inf, np.inf, (3,)),
        spaces.Box(10, 30, (2, 1), np.float64),
        spaces.Box(-1, 1, ()),
        spaces.Box(0, 255, (32, 32, 3), np.uint8),
        spaces.Discrete(4, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [-1, 0]]),
        spaces.MultiBinary(3),
    ]
)
KEYS = st.sampled_from(["a", "B", "é x", "0", "_index_0", "x.y"])
NESTED = st.recursive(
    SIMPLE,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(KEYS, parts, min_size=1, max_size=3).map(spaces.Dict)
    ),
    max_leaves=4,
)
STEPS = np.arange(3.0)[:, None]


@st.composite
def datasets(draw, kinds, finals=(True,)):
    observation_space, action_space = draw(kinds), draw(kinds)
    final, seed = draw(st.sampled_from(finals)), draw(st.integers(0, 99))
    observation_space.seed(seed), action_space.seed(seed)
    episodes = [
        Episode(
            tree.stack([observation_space.sample() for _ in range(steps + final)]),
            tree.stack([action_space.sample() for _ in range(steps)]),
            np.random.default_rng(seed).normal(size=steps),
            terminated,
            not terminated,
        )
        for steps, terminated in draw(
            st.lists(st.tuples(st.integers(1, 4), st.booleans()), min_size=1, max_size=3)
        )
    ]
    return Dataset(
        episodes,
        observation_space=observation_space,
        action_space=action_space,
        action_units=draw(st.sampled_from([None, "env", "normalized"])),
    )


def assert_same(found, expected, fields=("observations", "actions", "rewards")):
    for one, other in zip(found, expected, strict=True):
        for field in fields:
            values = getattr(one, field), getattr(other, field)
            np.testing.assert_equal(*values)
            assert len({str(tree.apply(lambda x: np.array(x).dtype, v)) for v in values}) == 1


ALL = ("observations", "actions", "rewards", "terminated", "truncated")


@settings(max_examples=40)
@given(datasets(NESTED))
def test_minari_datasets_come_back_whole_through_both_readers(dataset):
    with tempfile.TemporaryDirectory() as folder:
        notes = minari_writer.write(dataset, out := Path(folder, ".partial-1"), name="test-v0")
        ours, theirs = read(out), minari.MinariDataset(out / "data")
        assert_same(ours, dataset, ALL)
        assert_same(theirs.iterate_episodes(), dataset)
        ends = [(e.terminations.sum(), e.truncations.sum()) for e in theirs.iterate_episodes()]
        assert ends == [(e.terminated, e.truncated) for e in dataset]
        for key in ("observation_space", "action_space"):
            assert getattr(ours, key) == getattr(theirs, key) == getattr(dataset, key)
        assert (ours.action_units, theirs.total_steps) == (dataset.action_units, dataset.steps)
        assert len(notes) == (dataset.action_units == "normalized")


@settings(max_examples=40)
@given(datasets(SIMPLE, finals=(True, False)))
def test_npz_files_come_back_whole(dataset):
    with tempfile.TemporaryDirectory() as folder:
        d4rl_npz_writer.write(dataset, out := Path(folder, ".partial-1"))
        assert_same(read(out), dataset, ALL)


@pytest.mark.parametrize(
    ("name", "dataset_id"),
    [("lab/walk-v3", "lab/walk-v3"), ("my runs [1]", "my-runs-1-v0"), ("a/b", "a-b-v0")],
)
def test_minari_loads_a_dataset_by_its_id_and_recovers_the_environment(
    tmp_path, monkeypatch, name, dataset_id
):
    episode = Episode(np.zeros((3, 4), np.float32), [[0], [1]], [1, 1])
    dataset = Dataset([episode], action_space=spaces.Discrete(2), env_id="CartPole-v1")
    minari_writer.write(dataset, tmp_path / dataset_id, name=name)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    theirs = minari.load_dataset(dataset_id)
    assert (theirs.spec.dataset_id, theirs[0].actions.tolist()) == (dataset_id, [0, 1])
    assert theirs.recover_environment().spec.id == read(tmp_path).env_id == "CartPole-v1"


def test_minari_gets_no_made_up_transition(tmp_path):
    episodes = [
        Episode(STEPS, STEPS, terminated=True),
        Episode(STEPS, STEPS),
        Episode([[5]], [[5]]),
    ]
    notes = minari_writer.write(Dataset(episodes), tmp_path / "out", name="x")
    dataset = read(tmp_path)
    assert [e.observations.ravel().tolist() for e in dataset] == [[0, 1, 2], [0, 1, 2]]
    assert [(len(e), e.rewards) for e in dataset] == [(3, None), (2, None)]
    said = ["repeated", "last step", "left out", "zeros", "marked"]
    for note, words in zip(notes, said, strict=True):
        assert words in note


@pytest.mark.parametrize("writer", [minari_writer, d4rl_npz_writer])
def test_what_a_target_cannot_hold_is_said(tmp_path, writer):
    episode = Episode(STEPS, [0, 1], action_masks=np.ones((3, 2)), log_probs=[0.0, 0.0])
    dataset = Dataset([episode], action_labels=["left", "right"])
    name = {"name": "x"} if writer is minari_writer else {}
    notes = " ".join(writer.write(dataset, tmp_path / "out", **name))
    for words in ("masks", "log-probabilities", "1 is 'right'", "no rewards"):
        assert words in notes


def test_an_npz_flattens_observations_and_drops_what_only_some_episodes_have(tmp_path):
    seen = {"b": np.ones((3, 2, 2)), "a": STEPS}
    dataset = Dataset([Episode(seen, STEPS[:2], [1, 1]), Episode(seen, STEPS)])
    notes = " ".join(d4rl_npz_writer.write(dataset, tmp_path / "out"))
    back = read(tmp_path / "out")
    assert back[0].observations.tolist() == [[0, 1, 1, 1, 1], [1, 1, 1, 1, 1]]
    assert ([len(e) for e in back], back.returns) == ([2, 3], None)
    assert "1 for ['a'], then 4 for ['b']" in notes
    assert "1 of 2 episodes have no final observation" in notes


def test_an_npz_holds_states_alone(tmp_path):
    d4rl_npz_writer.write(dataset := Dataset([Episode(STEPS, truncated=True)] * 2), tmp_path / "x")
    assert_same(read(tmp_path), dataset, ALL)


@pytest.mark.parametrize(
    ("writer", "episode", "message"),
    [
        (minari_writer, Episode(STEPS), "has no actions"),
        (minari_writer, Episode([[5]], [[5]]), "No step .* has a next observation"),
        (minari_writer, Episode(({"a/b": STEPS},), STEPS), "the key 'a/b'"),
        (d4rl_npz_writer, Episode(STEPS, (STEPS, STEPS)), "actions of several parts"),
    ],
)
def test_what_cannot_be_written_leaves_nothing_behind(tmp_path, writer, episode, message):
    name = {"name": "x"} if writer is minari_writer else {}
    with pytest.raises(InputError, match=message):
        writer.write(Dataset([episode]), tmp_path / "out", **name)
    assert not any(tmp_path.iterdir())
