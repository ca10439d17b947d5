import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tutelage import Dataset, Episode, read
from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.core.spaces import choices, unfold
from tutelage.data.formats.rllib import json_writer as rllib_json_writer
from tutelage.data.formats.unity import writer as unity_demo_writer
from tutelage.data.formats.unity.framing import DemoFile

VECTOR, CAMERA = Box(-1e9, 1e9, (3,)), Box(0, 255, (4, 16, 17), np.uint8)
UNITY_ACTIONS = [
    Box(-1, 1, (2,)),
    Discrete(3),
    MultiDiscrete([2, 3]),
    Dict(continuous=Box(-1, 1, (1,)), discrete=Discrete(2)),
]


def to_json(dataset, out):
    return rllib_json_writer.write(dataset, out)


def to_demo(dataset, out, name="Walker"):
    return unity_demo_writer.write(dataset, out, name=name)


def round_trip(write, dataset):
    with tempfile.TemporaryDirectory() as folder:
        notes = write(dataset, Path(folder, ".staged"))
        return read(Path(folder, ".staged")), " ".join(notes)


@st.composite
def datasets(draw, observed, acted, extra):
    def values(space, rows):
        def leaf(part):
            if isinstance(part, Box):
                ends = {"min_value": int(part.low.min()), "max_value": int(part.high.max())}
                return draw(arrays(part.dtype, (rows, *part.shape), elements=ends))
            count = choices(part)[1].reshape(part.shape)
            return draw(arrays(np.int64, (rows, *part.shape), elements=st.integers(0, 5))) % count

        return tree.apply(leaf, unfold(space))

    seen, acts = draw(st.sampled_from(observed)), draw(st.sampled_from(acted))
    width = sum(choices(p)[1].sum() for p in tree.leaves(unfold(acts)) if not isinstance(p, Box))
    episodes, has_extra = [], draw(st.booleans())
    for steps in draw(st.lists(st.integers(1, 4), min_size=1, max_size=3)):
        ended, extras = draw(st.booleans()), {}
        if has_extra and extra == "log_probs":
            extras[extra] = values(Box(-1000, 1000, ()), steps)
        elif has_extra and width:
            extras[extra] = draw(arrays(bool, (steps + 1, int(width))))
        parts = values(seen, steps + 1), values(acts, steps), values(Box(-1e9, 1e9, ()), steps)
        episodes.append(Episode(*parts, ended, not ended, **extras))
    return Dataset(episodes, action_space=acts)


def assert_same(found, dataset):
    assert (len(found), found.warnings) == (len(dataset), ())
    for mine, theirs in zip(found, dataset, strict=True):
        np.testing.assert_equal(vars(mine), vars(theirs))
        shapes = [tree.apply(np.shape, (e.observations, e.actions)) for e in (mine, theirs)]
        assert shapes[0] == shapes[1]


@settings(max_examples=40)
@given(
    datasets(
        [VECTOR, Box(0, 1, (2, 2), np.float64), Discrete(4), Dict(a=VECTOR, b=Dict(c=Discrete(2)))],
        [*UNITY_ACTIONS, Box(-9, 9, ())],
        "log_probs",
    )
)
def test_rllib_json_reads_back_the_same(dataset):
    assert_same(round_trip(to_json, dataset)[0], dataset)


@settings(max_examples=40)
@given(
    datasets(
        [VECTOR, CAMERA, Box(0, 255, (1, 16, 16), np.uint8), Tuple([CAMERA, Box(0, 1, (2, 2))])],
        UNITY_ACTIONS,
        "action_masks",
    )
)
def test_a_demo_reads_back_the_same(dataset):
    found, notes = round_trip(to_demo, dataset)
    assert_same(found, dataset)
    assert (found.action_space, notes) == (dataset.action_space, "")


PLAY = Dataset(
    [
        Episode([[0.0], [1], [2]], [7, 8], [0.5, 2], terminated=True),
        Episode([[10.0], [11], [12]], [5, 6], [1, 1], truncated=True),
    ]
)


@pytest.mark.parametrize("write", [to_json, to_demo])
class TestBoth:
    def test_what_is_made_up_is_said(self, write):
        found, notes = round_trip(write, Dataset([Episode([[0.0], [1]], [0, 1])]))
        assert found[0].observations.tolist() == [[0], [1]]
        assert (found[0].rewards, found[0].truncated) == (None, True)
        assert "zeros were written" in notes
        assert "the last one was repeated" in notes

    def test_states_alone_are_refused(self, write):
        with pytest.raises(InputError, match="has no actions"):
            round_trip(write, Dataset([Episode([[0.0], [1]])]))

    def test_only_what_is_lost_is_named(self, write):
        episode = Episode([[0.0], [1]], [1], [0], action_masks=[[1, 1]], log_probs=[-1.0])
        notes = round_trip(write, Dataset([episode]))[1]
        assert ("action masks" in notes) == (write is to_json)
        assert ("log-probabilities" in notes) == (write is to_demo)


class TestRllibJson:
    def test_a_long_episode_goes_on_in_the_next_line(self, tmp_path, monkeypatch):
        monkeypatch.setattr(rllib_json_writer, "LINE_VALUES", 1)
        to_json(PLAY, tmp_path / "a")
        batches = [json.loads(line) for line in (tmp_path / "a").read_text().splitlines()]
        assert [b["eps_id"] + b["t"] for b in batches] == [[0, 0], [0, 1], [1, 0], [1, 1]]
        assert "dones" not in batches[0]
        assert_same(read(tmp_path / "a"), PLAY)

    def test_tuples_become_dicts_without_their_empty_parts(self):
        seen = (np.eye(2), np.empty((2, 0)), np.ones((2, 2)))
        found, notes = round_trip(to_json, Dataset([Episode(seen, [0], [0])]))
        np.testing.assert_equal(found[0].observations, {"0": seen[0], "2": seen[2]})
        assert "Tuples of observations" in notes
        assert "no numbers: observations[1]" in notes


class TestDemo:
    def test_each_record_holds_the_action_that_answered_its_observation(self, tmp_path):
        to_demo(PLAY, tmp_path / "a", name="Ein sehr langer Name für é/ein Verhalten")
        with (tmp_path / "a").open("rb") as stream:
            demo = DemoFile(stream, "a")
            assert demo.behaviour().action_spec.branches == [9]
            rows = [(i.observations[0].floats.values[0], *a.discrete) for i, a in demo.records()]
        assert rows == [(0, 7), (1, 8), (2, 8), (10, 5), (11, 6), (12,)]

    def test_what_is_made_up_reads_back_as_missing(self):
        bare = Episode([[0.0], [1]], [0, 1], truncated=True)
        short = Episode([[0.0], [1]], [0, 1], [0, 0], terminated=True)
        mixture = Dataset([bare, PLAY[0], short])
        assert_same(round_trip(to_demo, mixture)[0], mixture)

    def test_the_names_of_actions_are_kept(self):
        actions = {"continuous": [[0.5, 1]], "discrete": [1]}
        columns = {"actions['continuous']": ("x", "z"), "actions['discrete']": ("jump",)}
        named = Dataset([Episode([[0.0], [1]], actions, [0])], columns=columns)
        assert round_trip(to_demo, named)[0].columns == columns

    def test_the_pairs_survive_the_loss_of_the_end(self, tmp_path):
        to_demo(PLAY, file := tmp_path / "a")
        file.write_bytes(file.read_bytes()[:-3])
        assert [episode.actions.tolist() for episode in read(file, partial=True)] == [[7, 8], [5]]

    def test_other_shapes_are_changed_and_named(self):
        image = np.random.default_rng(0).integers(256, size=(2, 16, 17, 3), dtype=np.uint8)
        space = Tuple([Discrete(3, start=1), Box(-5, 5, (1, 2))])
        episode = Episode({"eye": image, "cell": [4, 5]}, ([3], [[[0.1, 4]]]), [0])
        found, notes = round_trip(to_demo, Dataset([episode], action_space=space))
        np.testing.assert_equal(found[0].observations, ([[4], [5]], image.transpose(0, 3, 1, 2)))
        np.testing.assert_equal(
            found[0].actions, {"continuous": np.float32([[0.1, 4]]), "discrete": [2]}
        )
        for said in "list of sensors", "[3, 16, 17]", "count from 0", "outside [-1, 1]", "rounded":
            assert said in notes

    def test_an_action_outside_its_choices_is_refused(self):
        with pytest.raises(InputError, match=r"episode 0 does not fit .*picks 7"):
            round_trip(to_demo, Dataset(PLAY, action_space=Discrete(3)))
