"""Targets that add up several steps."""

from dataclasses import replace

import jax
import numpy as np
import pytest
import toys
from gymnasium import spaces

from tutelage.buffers import mirror
from tutelage.buffers.replay import Replay
from tutelage.collect.local import blank_rows
from tutelage.maths.returns import td_target
from tutelage.store.migrations import migrated
from tutelage.store.names import named

BLUEPRINT = toys.blueprint(spaces.Box(0, 99, (1,)), spaces.Discrete(2))


def played(capacity):
    """One environment counts 0 to 3 and terminates, then starts at 50. The other counts from 10
    and is cut at 12, spends a turn on its reset, and goes on from 20. Each step pays its count."""
    replay, blank = (
        Replay(blank_rows(BLUEPRINT, 1), capacity, BLUEPRINT.step),
        blank_rows(BLUEPRINT, 2),
    )
    for counts in [(0, 10), (1, 11), (2, 99), (50, 20), (51, 21)]:
        now = np.array(counts, "f")
        rows = blank._replace(obs=now[:, None], next_obs=now[:, None] + 1, reward=now)
        replay.add(rows._replace(terminated=now == 2, truncated=now == 11), now != 99)
    return replay


def targets(replay):
    """With γ = ½, three steps, and a value of 1000 for every state."""
    chains = replay.chains(np.arange(replay.size)[None], 3)[0]
    batch = replay.table.folded(chains, replay.table.steps.reward[chains.ravel()], 0.5)
    target = td_target(batch.reward, batch.terminated, 0 * batch.reward + 1000, 0.5, batch.span)
    rows = zip(batch.next_obs.ravel().tolist(), target.tolist(), strict=True)
    return dict(zip(batch.obs.ravel().tolist(), rows, strict=True))


EXPECTED = {
    0: (3, 0 + 1 / 2 + 2 / 4),
    10: (12, 10 + 11 / 2 + 1000 / 4),
    1: (3, 1 + 2 / 2),
    11: (12, 11 + 1000 / 2),
    2: (3, 2),
    50: (52, 50 + 51 / 2 + 1000 / 4),
    20: (22, 20 + 21 / 2 + 1000 / 4),
    51: (52, 51 + 1000 / 2),
    21: (22, 21 + 1000 / 2),
}


@pytest.mark.parametrize("capacity", [20, 7, 1])
def test_a_chain_stays_in_its_episode_and_its_environment(capacity):
    assert targets(played(capacity)) == dict(list(EXPECTED.items())[-capacity:])


@pytest.mark.parametrize(("before", "after"), [(7, 20), (20, 6)])
def test_chains_survive_a_resume_with_another_capacity(before, after):
    resumed = Replay(blank_rows(BLUEPRINT, 1), after, BLUEPRINT.step)
    resumed.state = jax.tree.map(np.copy, played(before).state)
    assert targets(resumed) == dict(list(EXPECTED.items())[-min(before, after) :])


def filmed_replay(capacity, length, steps):
    """Every pixel of a frame is its count, which skips one between episodes of `length` steps."""
    blueprint = toys.blueprint(spaces.Box(0, 255, (32, 32, 1), np.uint8), spaces.Discrete(2))
    row = blank_rows(blueprint, 1)
    replay = Replay(row, capacity, blueprint.step)
    for step in range(steps):
        count = step + step // length
        seen = {"obs": row.obs * 0 + count, "next_obs": row.obs * 0 + count + 1}
        replay.add(row._replace(**seen, reward=np.float32([count])), np.ones(1, bool))
    return replay


def assert_frames_match(replay):
    rows = replay.table.rows(np.arange(replay.size))
    counts = np.asarray(rows.reward)[:, None, None, None]
    assert rows.obs.dtype == np.uint8 and rows.obs.shape[1:] == (32, 32, 1)
    assert (np.asarray(rows.obs) == counts).all() and (
        np.asarray(rows.next_obs) == counts + 1
    ).all()


@pytest.mark.parametrize(("length", "frames"), [(50, 42), (1, 80)])
def test_each_frame_is_held_once(length, frames):
    replay = filmed_replay(40, length, 120)
    assert_frames_match(replay)
    assert len(replay.state["frames"]) == frames
    held = sum(leaf.nbytes for leaf in jax.tree.leaves(replay.table))
    assert held < 1.1 * frames * 32 * 32


@pytest.mark.parametrize("capacity", [10, 60])
@pytest.mark.parametrize("doubled", [False, True])
def test_frames_survive_a_resume_also_from_a_release_that_held_them_twice(capacity, doubled):
    before, resumed = filmed_replay(40, 7, 55), filmed_replay(capacity, 7, 0)
    state = before.state
    if doubled:
        state |= {"rows": before.table.with_frames(state["rows"]), "frames": None}
    like = {"replay": resumed.state}
    stored = {key: np.array(leaf) for key, leaf in named({"replay": state}).items()}
    arrays = migrated(stored, named(like), 1)
    state = jax.tree.unflatten(jax.tree.structure(like), [arrays[key] for key in named(like)])
    resumed.state = state["replay"]
    assert resumed.size == min(40, capacity)
    assert_frames_match(resumed)


def test_from_an_accelerator_a_checkpoint_fetches_only_new_rows_and_equals_a_cpus(monkeypatch):
    blueprint = toys.blueprint(toys.IMAGE, spaces.Discrete(2))
    blank, rng = blank_rows(blueprint, 2), np.random.default_rng(0)
    plain = Replay(blank_rows(blueprint, 1), 7, blueprint.step)
    monkeypatch.setattr(mirror, "is_on_host", lambda: False)
    mirrored = Replay(blank_rows(blueprint, 1), 7, blueprint.step)

    def assert_equal():
        ours, theirs = named(mirrored.state), named(plain.state)
        assert ours.keys() == theirs.keys()
        assert all(np.array_equal(ours[name], theirs[name]) for name in ours)

    for step in range(9):  # The ring wraps, and the pool of frames grows.
        obs, next_obs = rng.integers(256, size=(2, *blank.obs.shape), dtype=np.uint8)
        rows = blank._replace(obs=obs, next_obs=next_obs, reward=blank.reward + step)
        for replay in (plain, mirrored):
            replay.add(rows, np.array([True, step % 3 > 0]))
        if step % 2:
            assert_equal()
    stored = jax.tree.map(np.array, plain.state)
    plain.state = mirrored.state = stored
    assert_equal()

    steps = mirrored.table.steps  # Changed behind its back, so a fetch of old rows would show.
    mirrored.table = replace(mirrored.table, steps=steps._replace(reward=steps.reward + 1))
    assert_equal()
