import collections
import threading

import numpy as np
import pytest
import toys
from gymnasium.spaces import Box

import tutelage
from tutelage.data import shards, sources
from tutelage.data.dataset import Piece
from tutelage.data.formats.own import parquet_writer
from tutelage.data.shards import ShardStream


@pytest.fixture(autouse=True)
def _small_rounds(monkeypatch):
    monkeypatch.setattr(shards, "ROUND_BYTES", 3000)
    monkeypatch.setattr(parquet_writer, "SHARD_BYTES", 3000)


def pieces(reads, count=12):
    """Piece n holds the episodes 4n to 4n + 3."""

    def piece(number):
        def read():
            reads.append((number, threading.current_thread()))
            values = range(4 * number, 4 * number + 4)
            return tutelage.Dataset(tutelage.Episode([[v], [v]], [0.0]) for v in values)

        return Piece(1000, read)

    return list(map(piece, range(count)))


def take(stream, count):
    return [int(next(stream).observations[0, 0]) for _ in range(count)]


def test_each_pass_gives_every_episode_once_in_a_new_order():
    stream = ShardStream(pieces([]), "log", seed=0)
    first, second = take(stream, 48), take(stream, 48)

    assert sorted(first) == sorted(second) == list(range(48))
    assert first != second
    assert len({value // 4 for value in first[:6]}) > 1
    assert first != take(ShardStream(pieces([]), "log", seed=1), 48)


def test_only_the_first_round_is_waited_for():
    stream = ShardStream(pieces(reads := []), "log", seed=0)
    take(stream, 13)
    waited = collections.Counter(thread is threading.current_thread() for _, thread in reads)

    assert waited[True] == 3
    assert 3 <= waited[False] <= 6


def test_a_place_is_sought_without_reading_up_to_it():
    stream = ShardStream(pieces([]), "log", seed=0)
    take(stream, 1000)
    again = ShardStream(pieces(reads := []), "log", seed=0)
    again.seek(stream.place)

    assert len(reads) <= 12
    assert take(again, 30) == take(stream, 30)


def sorted_log(folder):
    """Each stretch of the shards shows another part of the line a = s / 2."""
    episodes = [
        tutelage.Episode(seen := np.linspace(at, at + 0.02, 21)[:, None], seen[1:] / 2, [1] * 20)
        for at in np.linspace(-1, 1, 100)
    ]
    spaces = {"observation_space": Box(-2, 2, (1,)), "action_space": Box(-1, 1, (1,))}
    parquet_writer.write(episodes, folder, **spaces)
    return folder


STREAMED = {"data.stream": True, "data.shuffle_buffer": 300, "data.turnover": 1}


def test_cloning_learns_from_shards_that_the_buffer_never_holds_at_once(here):
    run = tutelage.train(algo="bc", data=sorted_log(here / "log"), steps=3000, settings=STREAMED)
    policy = tutelage.load(run)

    assert len(toys.arrays(run)["demonstrations.data.buffer.obs"]) == 300
    for seen in np.linspace(-0.9, 0.9, 7):
        assert policy.act([seen]) == pytest.approx(seen / 2, abs=0.03)


def test_a_streamed_run_resumes_exactly(here):
    given = {"algo": "iql", "data": sorted_log(here / "log"), "settings": STREAMED}
    given["config"] = {"learner": {"hidden": [8], "batch_size": 8}}
    whole, part = tutelage.train(steps=1100, **given), tutelage.train(steps=600, **given)
    assert toys.same_arrays(whole, tutelage.resume(part, steps=1100))


def test_files_stream_by_themselves_past_a_size(here, monkeypatch):
    log, context = sorted_log(here / "log"), tutelage.Context()
    assert len(sources.open_files(log, context, None)) == 100
    monkeypatch.setattr(sources, "MAX_WHOLE_BYTES", 10_000)
    assert sources.open_files(log, context, None).steps == 2000
    assert isinstance(sources.open_files(log, context, None), ShardStream)
    assert len(sources.open_files(log, context, False)) == 100


def test_any_format_streams_file_by_file(here):
    for number in range(5):
        np.savez(f"{number}.npz", observations=np.full((200, 1), number), actions=np.ones((200, 1)))
    stream = sources.open_files(here, tutelage.Context(), True)
    assert sorted(take(stream, 5)) == list(range(5))


def test_a_shard_that_is_damaged_is_named_when_its_turn_comes(here):
    log = sorted_log(here / "log")
    stream = sources.open_files(log, tutelage.Context(), True)
    (log / "part-00007.parquet").write_bytes(b"PAR1")
    with pytest.raises(tutelage.InputError, match=r"part-00007\.parquet is damaged"):
        take(stream, 300)


@pytest.mark.parametrize("keep", [0, 0.5])
def test_the_other_shards_are_read_when_asked(here, keep):
    file = sorted_log(here / "log") / "part-00003.parquet"
    lost = len(tutelage.read(file))
    file.write_bytes(file.read_bytes()[: int(keep * file.stat().st_size)])
    with pytest.raises(tutelage.InputError, match=r"part-00003.*data\.options\.partial=true"):
        tutelage.read("log")
    dataset = tutelage.read("log", partial=True)

    assert len(dataset) == 100 - lost
    assert "part-00003" in dataset.warnings[0]
