"""Windows, past actions, chunks and sequences, served by index from linked steps."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
import toys
from gymnasium.spaces import Box

import tutelage
from tutelage.buffers.demonstrations import tabulate
from tutelage.buffers.replay import Replay
from tutelage.buffers.rollouts import RolloutBuffer
from tutelage.collect.local import blank_rows
from tutelage.core.form import Form
from tutelage.data.table import Selection

EPISODES = [
    tutelage.Episode([[0.0], [1], [3], [6]], [[0.1], [0.2], [0.3]]),
    tutelage.Episode([[50.0], [70]], [[0.8], [0.9]]),
]


def blueprint(observations=None, **form):
    plain = toys.blueprint(observations or Box(0, 999, (1,)), Box(-1, 1, (1,)))
    return dataclasses.replace(plain, form=Form(**form))


@pytest.mark.parametrize("place", [lambda table: table, jax.device_put], ids=["host", "device"])
def test_windows_and_chunks_never_cross_an_episodes_end(place):
    table = tabulate(EPISODES, blueprint(window=3, chunk=2, past_actions=2), False, False)
    batch = place(table).rows(place(np.arange(5)))

    # The two changes, then the present observation.
    frames = [[0, 0, 0], [0, 1, 1], [1, 2, 3], [0, 0, 50], [0, 20, 70]]
    assert np.hstack(batch.history.frames).tolist() == frames
    assert batch.obs.ravel().tolist() == [0, 1, 3, 50, 70]
    chunks = [[0.1, 0.2], [0.2, 0.3], [0.3, 0.3], [0.8, 0.9], [0.9, 0.9]]
    np.testing.assert_allclose(batch.action.continuous, chunks)
    before = [[0, 0], [0, 0.1], [0.1, 0.2], [0, 0], [0, 0.8]]
    np.testing.assert_allclose(batch.history.actions, before)


def test_a_step_that_is_not_learned_from_still_serves_as_history():
    wanted = Selection(frozenset(["next_obs"]), thin=2)
    table = tabulate(EPISODES, blueprint(window=2, past_actions=1), False, False, wanted)
    batch = table.rows(table.drawn(np.arange(table.count)))
    assert np.hstack(batch.history.frames).tolist() == [[0, 0], [2, 3], [0, 50]]
    assert np.hstack(batch.next_history.frames).tolist() == [[1, 1], [3, 6], [20, 70]]
    np.testing.assert_allclose(batch.next_history.actions.ravel(), [0.1, 0.3, 0.8])


def test_a_sequence_starts_with_its_episode_or_warms_up_and_every_step_is_learned_from():
    episodes = [
        tutelage.Episode(start + np.arange(length)[:, None], np.zeros((length, 1)))
        for start, length in [(0.0, 30), (100.0, 3)]
    ]
    table = tabulate(episodes, blueprint(memory="gru", sequence_length=8), False, False)
    rows = np.resize(np.arange(33), 8 * 330)
    batch = jax.jit(type(table).sample)(table, rows, jax.random.key(0))
    seen, counts = (np.array(column).reshape(330, 8) for column in (batch.obs, batch.counts))
    assert batch.history.restarts.tolist() == [[True] + [False] * 7] * 330
    assert set(np.diff(seen).ravel()) == {0, 1}
    assert not counts[:, 1:][np.diff(seen) == 0].any()
    whole = seen[:, 0] % 100 == 0
    assert counts[whole, :3].all() and not counts[~whole, :4].any()
    assert set(seen[counts]) == {*range(30), 100, 101, 102}


def test_a_window_of_8_is_stored_in_little_more_than_a_window_of_1():
    def size(arrays):
        return sum(leaf.nbytes for leaf in jax.tree.leaves(arrays))

    space = Box(-1, 1, (17,))
    episodes = [tutelage.Episode(np.zeros((101, 17)), np.zeros((100, 1)))]
    one, eight = (blueprint(space, window=window) for window in (1, 8))
    for made in (
        lambda each: tabulate(episodes, each, False, False),
        lambda each: Replay(blank_rows(each, 1), 100, each.step).table,
    ):
        assert size(made(one)) < size(made(eight)) < 1.2 * size(made(one))


def counted(plan, counts, ends=()):
    now = np.float32(counts)[:, None]
    rows = blank_rows(plan, len(counts))._replace(obs=now, next_obs=now + 1)
    return rows._replace(terminated=np.isin(counts, ends), truncated=np.zeros(len(counts), bool))


@pytest.mark.parametrize("resumed", [False, True])
def test_a_window_never_reads_a_row_that_the_ring_has_overwritten(resumed):
    plan = blueprint(window=3)
    replay = Replay(blank_rows(plan, 1), 7, plan.step)
    for time in range(9):
        replay.add(counted(plan, [time, 100 + time], ends=[106]), np.ones(2, bool))
    if resumed:
        state, replay = (
            jax.tree.map(np.copy, replay.state),
            Replay(blank_rows(plan, 1), 9, plan.step),
        )
        replay.state = state
    found = np.hstack(replay.table.rows(np.arange(7)).history.frames).tolist()
    assert sorted(found, key=lambda frames: frames[-1]) == [
        [0, 0, 6], [0, 1, 7], [1, 1, 8], [0, 0, 105], [0, 1, 106], [0, 0, 107], [0, 1, 108]
    ]  # fmt: skip


def test_a_step_without_a_label_is_history_and_is_never_drawn():
    plan = blueprint(window=2)
    replay = Replay(blank_rows(plan, 1), 9, plan.step)
    for time in range(6):
        assert replay.is_empty == (time <= 2)
        replay.add(counted(plan, [time]), np.ones(1, bool), counts=np.array([time % 3 == 2]))
    rows = replay.draw((1, 50), None, np.random.default_rng(0))[0]
    frames = np.hstack(replay.table.rows(rows).history.frames).tolist()
    assert set(map(tuple, frames)) == {(1, 2), (1, 5)}


def test_a_rollout_of_a_given_size_cuts_each_agents_returns_at_the_horizon():
    plan = blueprint()
    buffer, clocks = RolloutBuffer(2, 99, plan.step, size=11, horizon=3), np.array([0, 100])
    for tick in range(8):
        real = np.array([True, tick < 3])
        buffer.add(counted(plan, clocks), real, real)
        clocks = clocks + real
    assert buffer.missing == 0
    steps = buffer.take().steps
    assert steps.obs.ravel().tolist() == [*range(8), 100, 101, 102]
    assert steps.obs.ravel()[steps.truncated].tolist() == [2, 5, 7, 102]


def test_a_rollout_fills_by_total_rows_and_truncates_where_it_joins_two_agents():
    plan = blueprint(window=2)
    buffer, clocks, taken = RolloutBuffer(3, 4, plan.step), np.array([0, 100, 200]), []
    for tick in range(1, 30):
        real = tick % np.array([1, 2, 3]) == 0
        buffer.add(counted(plan, clocks), real, real)
        clocks = clocks + real
        if buffer.missing <= 0:
            taken.append(buffer.take().steps)
    first = taken[0]
    assert first.obs.reshape(4, 3).T.tolist() == [
        [0, 1, 2, 3],
        [4, 5, 6, 100],
        [101, 102, 200, 201],
    ]
    assert sorted(first.obs[first.truncated].ravel()) == [6, 102]
    seen, changes = (
        np.concatenate(part).ravel()
        for part in zip(*[(s.obs, s.history.past[0]) for s in taken], strict=True)
    )
    assert len(set(seen)) == len(seen) == 48
    assert changes.tolist() == (seen % 100 > 0).tolist()
    assert all(
        set(range(start, int(seen[seen < start + 100].max()))) < set(seen)
        for start in (0, 100, 200)
    )


def numbered(context):
    for number in itertools.count():
        steps = 2 + number % 5
        seen = np.stack([np.full(steps + 1, float(number)), np.arange(steps + 1)], axis=1)
        yield tutelage.Episode(seen, np.zeros((steps, 1)) + number % 2)


def strays(given):
    change, (number, _) = given.batch.history.past[0], given.batch.obs.T
    wrong = (change[:, 0] != 0) | (change[:, 1] < 0) | (change[:, 1] > 1)
    return 0.0 * given.loss, {"wrong": wrong, "linked": change[:, 1], "episode": number}


def test_a_stream_replaces_whole_episodes_and_resumes_exactly(here, quick_compiling):
    settings = {"policy.window": 2, "statistics": "none", "losses": {"strays": strays}}
    settings |= {"data": {"source": numbered, "shuffle_buffer": 300, "thin": 2, "turnover": 1}}
    whole = tutelage.train(settings, algo="bc", steps=800, out="whole")
    lines = toys.log(whole)
    assert {line["strays/wrong"] for line in lines} == {0}
    assert lines[-1]["strays/episode"] > lines[0]["strays/episode"] + 150
    assert lines[-1]["strays/linked"] > 0.4
    half = tutelage.train(settings, algo="bc", steps=600, out="half")
    again = {"data": numbered, "losses.strays": strays}
    assert toys.same_arrays(whole, tutelage.resume(half, steps=800, settings=again))
