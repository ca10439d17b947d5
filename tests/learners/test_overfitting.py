"""A clone of small data stops before it overfits, and its figures say which steps they are of."""

import html
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import toys

import tutelage

pytestmark = pytest.mark.usefixtures("here")


def noisy(episodes, steps, seed=0):
    """The first number decides the action, and one action in five is the wrong one."""
    rng = np.random.default_rng(seed)
    return [
        tutelage.Episode(obs, ((obs[:, 0] > 0) ^ (rng.random(steps) < 0.2)).astype(int))
        for obs in rng.normal(size=(episodes, steps, 8))
    ]


def arrays(run, name):
    last = max(run.path.glob("checkpoints/step-*"))
    return {k: v.tobytes() for k, v in safetensors.numpy.load_file(last / name).items()}


@pytest.mark.parametrize("episodes", [20, 2])
def test_the_policy_is_that_from_before_it_overfits(episodes):
    data, fresh = noisy(episodes, 400 // episodes), noisy(1, 2000, seed=1)
    run = tutelage.train(data=data, steps=1500)
    unchecked = tutelage.train(data=data, steps=1500, settings={"data.held_out": 0})
    assert run.updates == 1500 and run.metrics["policy/updates"] < 500
    assert "since later ones overfit" in str(run) and "overfit" not in str(unchecked)
    assert ("Nothing, so" in str(run)) == (episodes == 2)
    ours, theirs = tutelage.compare(run, fresh), tutelage.compare(unchecked, fresh)
    assert ours["loss"] < 0.62 < 1 < theirs["loss"]  # The noise alone gives 0.50.
    assert ours["accuracy"] > theirs["accuracy"] + 0.03
    short = tutelage.train(data=data, steps=int(run.metrics["policy/updates"]))
    assert arrays(short, "policy.safetensors") == arrays(run, "policy.safetensors")


@pytest.mark.parametrize("episodes", [20, 2])
def test_two_halves_equal_the_whole_however_they_are_sliced(episodes):
    data = noisy(episodes, 400 // episodes)
    whole = tutelage.train(data=data, steps=610)
    halves = tutelage.train(data=data, steps=37, settings={"log_every": 11})
    tutelage.resume(halves, steps=413)
    halves = tutelage.resume(halves, steps=610)
    assert whole.metrics["policy/updates"] < 413
    for name in ("policy.safetensors", "state.safetensors"):
        assert arrays(halves, name) == arrays(whole, name)


def test_few_episodes_that_are_not_overfitted_are_learned_whole():
    obs = np.random.default_rng(0).normal(size=(300, 3))
    data = tutelage.Dataset.from_arrays(obs, np.tanh(obs[:, :1]))
    run = tutelage.train(data=data, steps=300)
    unchecked = tutelage.train(data=data, steps=300, settings={"data.held_out": 0})
    assert run.metrics["policy/updates"] == 300
    assert arrays(run, "policy.safetensors") == arrays(unchecked, "policy.safetensors")


def test_a_checkpoint_that_holds_nothing_of_early_stopping_resumes():
    run = tutelage.train(data=noisy(2, 200), steps=30)
    (path,) = run.path.glob("checkpoints/*/state.safetensors")
    state = safetensors.numpy.load_file(path)
    safetensors.numpy.save_file({k: v for k, v in state.items() if "stopping" not in k}, path)
    assert 30 < tutelage.resume(run, steps=600).metrics["policy/updates"] < 600


def test_losses_of_another_objective_do_not_hold_the_policy_back():
    obs = np.random.default_rng(0).normal(size=(12, 30, 3))
    data = [tutelage.Episode(each, np.tanh(each[:, :1])) for each in obs]
    run = tutelage.train(data=data, steps=200, settings={"learner.objective": "likelihood"})
    run = tutelage.resume(run, steps=300, settings={"learner.objective": "squared_error"})
    assert run.metrics["policy/updates"] > 200


def test_figures_on_the_runs_own_data_lead_with_the_held_out_episodes(cli):
    tutelage.convert(noisy(20, 20), out="log")
    run = tutelage.train(data="log", steps=500, out="run", seed=4)
    losses, accuracy = [x["held_out/loss"] for x in toys.log(run)], run.metrics["held_out/accuracy"]
    assert losses[-1] < 1.05 * min(losses)
    found = tutelage.compare(run, "log")
    assert found["trained_on"] and found["held_out"]["loss"] == pytest.approx(losses[-1])
    assert tutelage.compare(run, noisy(20, 20, seed=1))["trained_on"] is None
    text = cli("evaluate", "run", "--data", "log").out
    assert text.index("log, held out") < text.index("log, all steps")
    page = html.unescape(Path(tutelage.report(run, out="a.html")).read_text("utf-8"))
    assert page.index("Held-out accuracy") < page.index("Final held-out loss")
    assert f"{accuracy:.0%} the same on held-out episodes (on a sample of training steps: " in page
    assert f">{run.metrics['policy/updates']:,.0f}<" in page.partition("Update kept")[2][:80]


def test_a_report_says_that_nothing_was_held_out():
    run = tutelage.train(data=noisy(2, 20), steps=5)
    page = tutelage.report(run, out="a.html").read_text("utf-8")
    assert "the same on training steps (nothing was held out)" in page
    assert "Final training loss" in page
