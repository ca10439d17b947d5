import numpy as np
import pytest
import toys

import tutelage

pytestmark = pytest.mark.usefixtures("here")

ENV = "toys:Bandit-v0"


def dagger(expert, steps=600, **more):
    config = toys.brisk("dagger", warmup_steps=0) | more
    return tutelage.train(config, env=ENV, expert=expert, steps=steps)


def answers(run):
    return [tutelage.load(run).act([shown]).item() for shown in (-1.0, 1.0)]


def test_the_policy_plays_and_the_expert_labels_even_if_it_is_a_run():
    run = dagger(lambda obs: obs / 2, record=True)
    assert answers(run) == pytest.approx([-0.5, 0.5], abs=0.02)
    assert np.abs(toys.arrays(run)["replay.rows.action.continuous"]).tolist() == [[0.5]] * 600
    assert abs(tutelage.read(run.path / "experience")[0].actions.item()) < 0.1
    assert answers(dagger(run)) == pytest.approx([-0.5, 0.5], abs=0.03)


def test_an_expert_may_correct_only_where_it_chooses():
    def corrects(obs, proposed):
        return obs / 2 if abs(proposed - obs / 2) > 0.1 else None

    run = dagger({"name": corrects, "mode": "correct"})
    assert answers(run) == pytest.approx([-0.5, 0.5], abs=0.1)
    assert 0 < len(toys.arrays(run)["replay.rows.reward"]) < 300
    assert run.metrics["expert/labelled"] == 0
    assert min(line["train/return_mean"] for line in toys.log(run)) >= -0.01


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        (lambda: 1 / 0, tutelage.RunError, "raised ZeroDivisionError"),
        (lambda: [1, 2], tutelage.InputError, r"does not fit.*shape \(2,\)"),
        (lambda: None, tutelage.InputError, "expert.mode=correct"),
    ],
)
def test_an_expert_that_fails_is_named_and_its_labels_are_kept(answer, error, message):
    asked = iter(range(10**6))

    def tired(obs):
        return obs / 2 if next(asked) < 40 else answer()

    with pytest.raises(error, match=f"The expert .*tired.*{message}"):
        dagger(tired, out="run")
    assert len(toys.arrays("run")["replay.rows.reward"]) == 40
    run = tutelage.resume("run", steps=60, settings={"expert": lambda obs: obs / 2})
    assert len(toys.arrays(run)["replay.rows.reward"]) == 60


def test_demonstrations_are_cloned_first_and_stay_in_replay():
    demos = tutelage.Dataset.from_arrays([[0.0]] * 200, [[0.9]] * 200)
    run = dagger(lambda obs: obs / 2, data=demos)
    assert tutelage.load(run, "stage-1").act([0.0]) == pytest.approx(0.9, abs=0.02)
    assert tutelage.load(run).act([0.0]) == pytest.approx(0.9, abs=0.05)
    assert answers(run) == pytest.approx([-0.5, 0.5], abs=0.05)


def test_an_expert_is_for_dagger_and_dagger_needs_one():
    with pytest.raises(tutelage.InputError, match="--expert"):
        dagger(None)
    with pytest.raises(tutelage.InputError, match="Use --algo dagger"):
        tutelage.train(algo="sac", env=ENV, expert=print)
