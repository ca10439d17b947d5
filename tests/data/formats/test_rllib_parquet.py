import base64
import io
import json
import pickle
import zlib

import lz4.frame
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium.spaces import Box, Discrete
from pickles import WritesMarker

from tutelage import read
from tutelage.core.errors import InputError
from tutelage.data.formats.rllib import parquet_reader as rllib_parquet


@pytest.fixture
def write(tmp_path):
    def write(name="steps.parquet", **columns):
        pq.write_table(pa.table(columns), tmp_path / name)
        return tmp_path / name

    return write


def rows(*seen, **columns):
    usual = {"obs": [[float(x)] for x in seen], "actions": [0] * len(seen)}
    return usual | {"eps_id": ["a"] * len(seen), "agent_id": [None] * len(seen)} | columns


def pack(value):
    return base64.b64encode(lz4.frame.compress(pickle.dumps(value, 5))).decode()


def array(values, dtype="<f4"):
    found = np.array(values, dtype)
    shape = {b"shape": found.shape} if found.ndim else {}
    return {b"nd": bool(found.ndim), b"type": dtype, **shape, b"data": found.tobytes()}


def piece(*seen, lookback=0, finalized=False, **fields):
    def buffer(values, dtype):
        data = array(values, dtype) if finalized else [array(value, dtype) for value in values]
        return {"data": data, "lookback": lookback, "finalized": finalized, "space": None}

    state = {
        "id_": "a",
        "observations": buffer([[x] for x in seen], "<f4"),
        "actions": buffer(seen[:-1], "<i8"),
        "rewards": buffer(seen[1:], "<f8"),
        "extra_model_outputs": {"action_logp": buffer([-1] * (len(seen) - 1), "<f4")},
        "t_started": seen[lookback],
    }
    return msgspec.msgpack.encode(state | fields)


def paths(dataset):
    return [episode.observations.ravel().tolist() for episode in dataset]


@pytest.mark.parametrize(
    "name",
    [
        "rllib_parquet/cartpole-v1_large",
        "rllib_parquet/pendulum-v1_enormous_first20",
        "generated/rllib/cartpole_episodes.parquet",
    ],
)
def test_each_sample_matches_its_known_figures(samples, name):
    entries = json.loads((samples / "expected.json").read_text())["files"]
    facts = next(entry["facts"] for entry in entries if entry["file"] == name)
    dataset = read(samples / name)
    observations = np.concatenate([episode.observations[:-1] for episode in dataset])
    actions = np.concatenate([episode.actions for episode in dataset])
    assert (dataset.format, dataset.warnings) == ("rllib_parquet", ())
    assert observations.shape == (facts["steps"], *facts["obs_shape"])
    assert actions.shape == (facts["steps"], *facts["action_shape"])
    assert (observations.dtype, actions.dtype) == (facts["obs_dtype"], facts["action_dtype"])
    assert observations[0].tolist() == facts["first_obs"]
    figures = {
        "episodes": len(dataset),
        "terminated": sum(episode.terminated for episode in dataset),
        "finished_episodes": sum(episode.terminated for episode in dataset),
        "obs_sum": observations.sum(dtype=float),
        "action_sum": actions.sum(),
    }
    stated = {key: facts[key] for key in figures.keys() & facts}
    assert {key: figures[key] for key in stated} == pytest.approx(stated, rel=1e-4)
    returns = {how: getattr(dataset.returns, how)() for how in ("mean", "min", "max")}
    assert returns == pytest.approx(facts["return_all"], rel=1e-4, abs=1e-4)


class TestRows:
    def test_episodes_are_not_joined_across_a_timeout(self, write):
        flags = {"truncateds": [0, 0, 1, 0, 0], "terminateds": [0, 0, 0, 0, 1]}
        dataset = read(write(**rows(0, 1, 2, 10, 11, **flags)))
        assert paths(dataset) == [[0, 1, 2], [10, 11]]
        assert [episode.terminated for episode in dataset] == [False, True]

    @pytest.mark.parametrize("kind", [pa.string(), pa.large_binary()])
    def test_packed_cells_hold_one_observation_each(self, write, kind):
        seen = np.arange(12, dtype=np.float32).reshape(3, 2, 2)
        cells = pa.array([pack({"grid": step}) for step in seen], kind)
        (episode,) = read(write(**rows(0, 1, obs=cells[:-1], new_obs=cells[1:])))
        np.testing.assert_array_equal(episode.observations["grid"], seen, strict=True)

    def test_a_pickle_never_runs(self, write, tmp_path):
        cells = [pack(np.zeros(1)), pack(WritesMarker(tmp_path / "marker"))]
        file = write(**rows(0, 1, obs=cells))
        with pytest.raises(InputError, match=r"steps.parquet, row 1: obs is a pickle"):
            read(file)
        assert read(file, partial=True).warnings[0].endswith("the 1 row(s) from there on.")
        assert not (tmp_path / "marker").exists()

    def test_one_of_several_policies_must_be_picked(self, write):
        file = write(**rows(0, 10, 1, 11, module_id=["cat", "dog"] * 2))
        assert paths(read(file, policy="dog")) == [[10, 11]]
        with pytest.raises(InputError, match="several policies: cat, dog"):
            read(file)

    def test_a_bad_value_is_located(self, write):
        with pytest.raises(InputError, match=r"steps.parquet, row 2: obs, column 0 is nan"):
            read(write(**rows(0, 1, np.nan)))

    def test_a_cut_file_is_refused_or_left_out_without_joining_its_neighbours(self, write):
        files = [write(f"{n}.parquet", **rows(2 * n, 2 * n + 1)) for n in range(3)]
        assert paths(read(files[0].parent)) == [[0, 1, 2, 3, 4, 5]]
        files[1].write_bytes(files[1].read_bytes()[:-9])
        with pytest.raises(InputError, match=r"1.parquet is damaged.*data.options.partial=true"):
            read(files[0].parent)
        dataset = read(files[0].parent, partial=True)
        assert paths(dataset) == [[0, 1], [4, 5]]
        assert dataset.warnings[0].endswith("Left out that file, of 3.")

    @pytest.mark.parametrize(
        "names", [["episode", "obs_0", "action"], ["episode", "obs", "actions"], ["item"]]
    )
    def test_a_persons_own_table_is_not_claimed(self, write, names):
        assert not rllib_parquet.recognises(write(**{name: [1] for name in names}), b"PAR1")


class TestPieces:
    @pytest.mark.parametrize("finalized", [False, True])
    def test_they_are_joined_in_order_without_their_lookback(self, write, finalized):
        late = piece(1, 2, 3, lookback=1, finalized=finalized, is_terminated=True)
        cells = [late, piece(7, 8, id_="b"), piece(9, id_="c"), piece(0, 1, 2, finalized=finalized)]
        dataset = read(write(item=cells))
        assert (paths(dataset), dataset.warnings) == ([[0, 1, 2, 3], [7, 8]], ())
        assert [episode.terminated for episode in dataset] == [True, False]
        assert (dataset[0].actions.tolist(), dataset[0].rewards.tolist()) == ([0, 1, 2], [1, 2, 3])
        assert dataset[0].log_probs.tolist() == [-1] * 3

    def test_a_missing_one_cuts_the_episode(self, write):
        dataset = read(write(item=[piece(0, 1), piece(2, 3)]))
        assert paths(dataset) == [[0, 1], [2, 3]]
        assert "steps are missing" in dataset.warnings[0]

    def test_stated_spaces_are_used_where_they_fit(self, write):
        def box(size):
            ends = {}
            for end, value in ("low", -4), ("high", 4):
                np.save(saved := io.BytesIO(), np.full(size, value, np.float32))
                ends[end] = base64.b64encode(zlib.compress(saved.getvalue())).decode()
            return {"space": "box", "shape": [size], "dtype": "<f4", **ends}

        choices = {"space": "discrete", "n": 5, "start": 0}
        for size, bound in (1, 4), (3, np.inf):
            cell = piece(0, 1, _observation_space=box(size), _action_space=choices)
            dataset = read(write(item=[cell]))
            assert dataset.observation_space == Box(-bound, bound, (1,))
            assert dataset.action_space == Discrete(5)

    def test_a_pickle_never_runs(self, write, tmp_path):
        stored = pickle.dumps(WritesMarker(tmp_path / "marker"))
        objects = {"data": {b"nd": True, b"kind": b"O", b"data": stored}, "finalized": True}
        assert read(write(item=[piece(0, 1, infos=objects)])).steps == 1
        with pytest.raises(InputError, match="row 0, obs: an array of objects"):
            read(write(item=[piece(0, 1, observations=objects)]))
        assert not (tmp_path / "marker").exists()

    @pytest.mark.parametrize(
        "cell",
        [
            piece(5, 6)[:-20],
            None,
            piece(5, 6, observations={"data": [array([5])]}),
            piece(5, 6, actions={"data": array([1]) | {b"shape": [2**40]}, "finalized": True}),
            piece(5, 6, actions={"data": array([]) | {b"shape": [2**40, 0]}, "finalized": True}),
            b"\x81\xa7actions\x81\xa4data" + b"\x91" * 100_000,
            b"\x81\xa7actions\x81\xa4data\xdd\xff\xff\xff\xff",
        ],
        ids=range(7),
    )
    def test_a_damaged_one_is_located(self, write, cell):
        file = write(item=[piece(0, 1), cell, piece(1, 2)])
        with pytest.raises(InputError, match=r"steps.parquet, row 1 is damaged"):
            read(file)
        dataset = read(file, partial=True)
        assert paths(dataset) == [[0, 1]]
        assert "the 2 row(s) from there on" in dataset.warnings[0]
