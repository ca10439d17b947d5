"""Random crops and colour changes."""

import filmed
import jax
import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage import InputError
from tutelage.core.batch import Batch, History
from tutelage.core.conform import Layout
from tutelage.parts.augmentation import Augmentation, cameras_in

CROP, COLOUR = Augmentation(cropped=frozenset([0])), Augmentation(coloured=frozenset([0]))

PLACES = np.moveaxis(np.indices((40, 60, 3), np.uint8)[[0, 1, 0], ..., 0], 0, 2)
"""Each pixel holds its row and its column."""


def changed(augment, frames, **more):
    return jax.tree.map(np.asarray, augment(Batch(frames, None, **more), jax.random.key(0)))


@pytest.mark.parametrize("first", [False, True])
def test_a_crop_shifts_by_up_to_a_twentieth_and_repeats_the_edge(first):
    frames = np.stack([PLACES] * 500)
    found = changed(CROP, np.moveaxis(frames, 3, 1) if first else frames).obs
    found = np.moveaxis(found, 1, 3) if first else found
    shifts = found[:, 20, 30, :2].astype(int) - [20, 30]
    assert {*map(tuple, shifts)} == {(y, x) for y in range(-2, 3) for x in range(-3, 4)}
    for each, (down, across) in zip(found, shifts, strict=True):
        rows, columns = (np.arange(40) + down).clip(0, 39), (np.arange(60) + across).clip(0, 59)
        assert np.array_equal(each, PLACES[rows][:, columns])


def test_colours_change_within_their_limits_and_keep_their_hue():
    grey = changed(COLOUR, np.full((500, 16, 16, 3), 100, np.uint8)).obs
    assert (grey.min(), grey.max()) == (80, 120) and not np.ptp(grey, axis=(1, 2, 3)).any()
    red, green, blue = changed(COLOUR, np.tile(np.uint8([140, 100, 60]), (500, 16, 16, 1))).obs.T
    assert np.abs(red.astype(int) + blue - 2 * green.astype(int)).max() <= 1
    assert np.ptp((red - blue) / green) > 0.4


def test_colours_change_alike_whether_channels_come_first_or_last():
    last = np.random.default_rng(0).integers(256, size=(4, 9, 12, 3), dtype=np.uint8)
    first = changed(COLOUR, last.transpose(0, 3, 1, 2)).obs
    assert np.array_equal(first.transpose(0, 2, 3, 1), changed(COLOUR, last).obs)
    assert not np.array_equal(first.transpose(0, 2, 3, 1), last)


def test_the_frames_of_a_window_and_of_a_sequence_change_alike():
    frames, both = np.stack([PLACES] * 12), Augmentation(CROP.cropped, COLOUR.coloured)
    history = History(frames, (frames,), restarts=np.zeros((3, 4), bool))
    found = changed(both, frames, next_obs=frames, history=history, next_history=history)
    for each in (found.next_obs, found.history.obs, *found.history.past, *found.next_history.past):
        assert np.array_equal(each, found.obs)
    alike = [np.array_equal(a, b) for a, b in zip(found.obs, found.obs[1:], strict=False)]
    assert alike == ([True] * 3 + [False]) * 2 + [True] * 3


def test_a_camera_is_told_from_a_grid():
    rng = np.random.default_rng(0)
    seen = (
        rng.integers(256, size=(2, 64, 64, 3), dtype=np.uint8),
        rng.integers(11, size=(2, 64, 64, 3), dtype=np.uint8),
        rng.integers(256, size=(2, 20, 20, 3), dtype=np.uint8),
        rng.integers(256, size=(2, 64, 64, 8), dtype=np.uint8),
        rng.integers(256, size=(2, 64, 64, 1), dtype=np.uint8),
    )
    layout = Layout(spaces.Tuple(spaces.Box(0, 255, x.shape[1:], np.uint8) for x in seen), "obs")
    found = Augmentation.of(["crop", "colour"], layout, cameras_in(layout, seen))
    assert (found.cropped, found.coloured) == ({0, 4}, {0})


@pytest.mark.parametrize(("algo", "by_default"), [("bc", True), ("iql", False)])
def test_it_reaches_the_learner_and_is_the_default_for_cloning(
    algo, by_default, here, quick_compiling
):
    config = toys.small(algo) | {"data": filmed.save("log.npz", shape=(48, 48, 3))}
    default, off, on = (
        tutelage.train(config, settings={"augment": each})
        for each in (None, [], ["crop", "colour"])
    )
    assert (toys.same_arrays(default, on), toys.same_arrays(default, off)) == (
        by_default,
        not by_default,
    )
    with pytest.raises(InputError, match="augment finds nothing to change"):
        tutelage.train(toys.small("bc"), data=toys.linear(), settings={"augment": ["crop"]})


def test_a_discriminator_learns_from_changed_pictures_on_both_sides(here, quick_compiling):
    def trained(augment):
        config = toys.small("ppo", learning_rate=1e-12) | {
            "rewards": {"gail": {}},
            "augment": augment,
        }
        return toys.arrays(
            tutelage.train(config, data="log.npz", env=lambda: filmed.Square((48, 48, 3)))
        )

    filmed.save("log.npz", shape=(48, 48, 3))
    plain, cropped = trained([]), trained(["crop"])
    weights = [name for name in plain if name.startswith("rewards.gail.net") and "camera" in name]
    assert weights and all(
        np.abs(plain[n] - cropped[n]).max() > 1e-5 for n in weights if "weight" in n
    )
