import csv
import tempfile
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import tutelage
from tutelage import Dataset, Episode, InputError
from tutelage.data.formats.tables import csv_writer

FLOATS = st.floats(width=32, allow_nan=False, allow_infinity=False) | st.floats(-1e30, 1e30)
ODD = ["left", "Left", "=1+1", "a;=1", "-1", "1", "true", "nan", "None", " up", "", "obs", "action"]
LABELS = st.lists(st.sampled_from(ODD) | st.text(max_size=4), min_size=1, max_size=4, unique=True)


@st.composite
def datasets(draw):
    def kind():
        shape = draw(st.sampled_from([(), (1,), (3,), (11,), (2, 2)]))
        if shape and draw(st.booleans()):
            return lambda rows: draw(arrays(np.float64, (rows, *shape), elements=FLOATS))
        return lambda rows: draw(arrays(np.int64, (rows, *shape)))

    seen, labels = kind(), draw(st.none() | LABELS)
    act = draw(st.sampled_from([None, kind()]))
    episodes = []
    for _ in range(draw(st.integers(1, 3))):
        steps, rewards = draw(st.integers(1, 3)), None
        if labels is not None:
            actions = draw(arrays(np.int64, steps, elements=st.integers(0, len(labels) - 1)))
        else:
            actions = act and act(steps)
        if draw(st.booleans()):
            rewards = draw(arrays(np.float64, steps, elements=FLOATS))
        final = (actions is None and rewards is None) or draw(st.booleans())
        ends = draw(st.sampled_from([(True, False), (False, True), (True, True)]))
        episodes.append(Episode(seen(steps + final), actions, rewards, *ends))
    return Dataset(episodes, action_labels=labels)


def rows_of(path, delimiter=","):
    with path.open(newline="", encoding="utf-8-sig") as opened:
        return list(csv.reader(opened, delimiter=delimiter))


@settings(max_examples=150)
@given(datasets())
def test_what_is_written_reads_back_the_same(dataset):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "steps.csv"
        assert csv_writer.write(dataset, out) == []
        back = tutelage.read(out)
    assert back.action_labels == dataset.action_labels
    for mine, theirs in zip(dataset, back, strict=True):
        for field in ("observations", "actions", "rewards", "terminated", "truncated"):
            np.testing.assert_array_equal(getattr(theirs, field), getattr(mine, field), strict=True)


def test_a_plain_dataset_gives_a_plain_file(here):
    episode = Episode([[0.5], [1.0], [2.0]], [1, 0], [1.0, -2.0], terminated=True)
    csv_writer.write(Dataset([episode], action_labels=["left", "right"]), here / "a.csv")
    assert (here / "a.csv").read_text().splitlines() == [
        "episode,step,obs_0,action,reward,terminated,truncated",
        "0,0,0.5,right,1.0,0,0",
        "0,1,1.0,left,-2.0,1,0",
        "0,2,2.0,,,0,0",
    ]
    with pytest.raises(InputError, match="Cannot write"):
        csv_writer.write(Dataset([episode]), here / "a.csv")


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "a;=1", "a\n=1", 'a",=1']
)
def test_text_stays_text_in_a_spreadsheet(here, text):
    episode = Episode({text: np.ones(2), "z": np.ones(2)}, [0, 1], truncated=True)
    csv_writer.write(Dataset([episode], action_labels=[text, "up"]), here / "a.csv")
    for delimiter in ",;\t":
        cells = [cell.strip() for row in rows_of(here / "a.csv", delimiter) for cell in row]
        assert [cell for cell in cells if cell.startswith(tuple("=+-@"))] == []
    assert tutelage.read(here / "a.csv").action_labels == (text, "up")


@pytest.mark.parametrize("keys", [("a", "b"), ("b10", "b9"), ("a", "mask"), ("a", "next"), "A a"])
def test_what_csv_cannot_hold_is_said(here, keys):
    seen = {keys[0]: np.array([[1.5, 2]]), keys[-1]: np.array([3])}
    episode = Episode(seen, [0], action_masks=[[True, False]], log_probs=[-1.0])
    dataset = Dataset([episode], action_space=spaces.Discrete(2), env_id="Maze-v0")
    notes = " ".join(csv_writer.write(dataset, here / "a.csv"))
    for word in ("flattened", "bounds", "masks", "log-probabilities", "Maze-v0", "truncated"):
        assert word in notes
    assert tutelage.read(here / "a.csv")[0].observations.tolist() == [[1.5, 2, 3]]


def test_large_images_are_refused(here):
    dataset = Dataset([Episode(np.zeros((1, 128, 128, 3), np.uint8), [0])])
    with pytest.raises(InputError, match="Choose another format"):
        csv_writer.write(dataset, here / "a.csv")
    assert list(here.iterdir()) == []
