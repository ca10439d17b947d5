"""What the presets make of cameras."""

import filmed
import jax
import numpy as np
import pytest

import tutelage
from tutelage.config.combining import read_config
from tutelage.nets.encoders.keypoints import Keypoints
from tutelage.run.cloning import choice

pytestmark = pytest.mark.usefixtures("here")

SHAPE = (48, 64, 3)


def test_a_keypoint_moves_with_what_it_has_found():
    """One channel answers to a bright spot, which then moves by 6 of the 11 gaps between cells."""
    blank = jax.tree.map(np.zeros_like, Keypoints(48, 48, 1, np.random.default_rng(0)))
    blank.patches.weight[:, 0] = blank.halving.kernel[1, 1, 0, 0] = blank.heat.weight[0, 0] = 1
    pictures = np.zeros((2, 48, 48, 1), "f")
    pictures[0, :2, 8:10] = pictures[1, :2, 32:34] = 1
    expected = [[-5, -5 + 10 * 2 / 11], [-5, -5 + 10 * 8 / 11]]
    np.testing.assert_allclose(blank(pictures)[:, :2], expected, atol=1e-3)


def test_a_flow_learns_where_the_square_is_through_keypoints():
    log = filmed.save("log.npz", steps=200, shape=SHAPE)
    settings = {"learner.width": 32, "learner.blocks": 1, "learner.batch_size": 16}
    run = tutelage.train(algo="flow", data=log, steps=400, settings=settings)
    config = read_config(run.path / "config.yaml")
    assert config["trunk"]["encoder"] == "resnet" and config["learner"]["draws"] == 4
    assert run.metrics["held_out/squared_error"] < 0.2 * run.metrics["held_out/action_variance"]


@pytest.mark.parametrize(
    ("settings", "trunk"),
    [
        ({}, ("resnet", True)),
        ({"trunk.encoder": "small"}, ("small", False)),
    ],
)
def test_gail_from_scratch_shares_keypoints_unless_the_user_has_chosen(settings, trunk):
    log = filmed.save("log.npz", shape=SHAPE)
    given = {"data.actions": False, "env.kwargs.shape": SHAPE, "learner.warmup_steps": 16}
    given |= {"evaluation.every": 0} | settings
    run = tutelage.train(algo="gail", data=log, env=filmed.Square, steps=32, settings=given)
    found = read_config(run.path / "config.yaml")["trunk"]
    assert (found["encoder"], found["shared"]) == trunk
    assert tutelage.resume(run, steps=48).updates > run.updates > 0


def test_the_plan_tries_both_clones_on_cameras_and_stops_at_a_flow_that_wins(monkeypatch, capsys):
    """The actions wander whatever the camera shows. Which trial wins is decided here."""
    monkeypatch.setattr(choice, "ON_CAMERAS", (2, 2))
    monkeypatch.setattr(choice, "merits", lambda _: [np.zeros(2), np.ones(2)])
    rng, episodes = np.random.default_rng(0), []
    for phase in rng.uniform(0, 6, 8):
        frames = np.array([filmed.picture(place, SHAPE) for place in rng.uniform(-1, 1, 60)])
        seen = {"camera": frames, "clock": np.ones((60, 1), "f")}
        episodes.append(tutelage.Episode(seen, np.sin(phase + np.arange(60)[:, None] / 8)))
    settings = {"env.kwargs.shape": SHAPE, "tuning.episodes": 1}
    log = tutelage.Dataset(episodes, action_units="env")
    run = tutelage.train(data=log, env=filmed.Square, steps=2, settings=settings)
    assert "train with --init RUN" in capsys.readouterr().err
    assert read_config(run.path / "config.yaml")["algo"] == "flow"
    assert tutelage.train(init=run, env=filmed.Square, steps=16, settings=settings).env_steps >= 16


def test_a_joint_is_not_steered_by_where_another_happens_to_rest():
    """The target leads its joint by an amount that differs between episodes, as does the resting
    place of another joint. A regression on both would aim at 1 from a new resting place."""
    rng, episodes = np.random.default_rng(0), []
    for rest, lead in ((0, 0), (0.01, -0.1), (0.02, 0.1), (0.03, 0.2)):
        joint = rng.uniform(-1, 1, (200, 1))
        episodes.append(tutelage.Episode(np.hstack([joint, 0 * joint + rest]), joint + lead))
    run = tutelage.train(algo="flow", data=tutelage.Dataset(episodes), steps=1)
    action = tutelage.load(run).act(np.float32([0.2, 0.1]))
    assert action == pytest.approx(0.2 + 0.05, abs=0.05)
