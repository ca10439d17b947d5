"""Estimates from a log, on a small MDP that is solved exactly."""

import numpy as np
import pytest
from mdp import BEHAVIOUR, DISCOUNT, LOOPING, log_of, policy_that_takes, solved

import tutelage
from tutelage import InputError
from tutelage.judge import importance
from tutelage.judge.estimating import HIDDEN_STATE

pytestmark = pytest.mark.usefixtures("here")

QUICK = {"estimate.discount": DISCOUNT, "estimate.updates": 1500}


def test_every_estimate_holds_the_true_value_and_policies_are_ranked_by_it():
    log, policies = log_of(2000), [(1, 0, 1), (0, 1, 0), (1, 1, 1)]
    ranking = tutelage.rank(list(map(policy_that_takes, policies)), log, settings=QUICK)
    truths = {"".join(map(str, choices)): solved(np.eye(2)[list(choices)]) for choices in policies}
    assert [each["run"] for each in ranking] == sorted(truths, key=truths.get, reverse=True)
    for each in ranking:
        assert list(each["estimates"]) == ["fqe", "is", "wis", "dr"]
        for estimate in each["estimates"].values():
            low, high = estimate["interval"]
            # Twelve 95% intervals all hold as often as one does, if each is 1.46 times as wide.
            assert abs(truths[each["run"]] - (low + high) / 2) < 1.46 * (high - low) / 2
            assert not low < solved(BEHAVIOUR) < high
            assert (estimate["trusted"], estimate["doubts"]) == (False, [HIDDEN_STATE])
        assert each["coverage"] == 1
        assert each["warnings"] == [f"FQE, IS, WIS, DR cannot be trusted: {HIDDEN_STATE}."]
        assert 100 < each["effective_sample_size"] < 1000
    low, high = ranking[0]["log_value"]["interval"]
    assert low < solved(BEHAVIOUR) < high


def test_further_doubts_follow_the_one_that_all_estimates_have():
    run = policy_that_takes((0, 1, 0))

    def doubts(log):
        return tutelage.compare(run, log, settings=QUICK | {"estimate.updates": 20})["warnings"][1:]

    assert "only 5 episodes" in doubts(log_of(5))[0]
    (made_up,) = doubts(log_of(300, claimed=np.full((3, 2), 0.1)))
    assert made_up.startswith("IS, WIS, DR cannot be trusted") and "averages 4" in made_up
    (heavy,) = doubts(log_of(2000, moves=LOOPING))
    assert heavy.startswith("IS, WIS, DR cannot be trusted: rare episodes")
    fitted, weighed = doubts(log_of(300, np.array([[0, 1.0], [1, 0], [0.5, 0.5]])))
    assert fitted.startswith("FQE cannot") and "like the policy's in only" in fitted
    assert "effective sample size is only 0.0 episodes" in weighed


def test_continuous_actions_in_the_environments_units():
    """One step. The log draws actions from 10 to 30 evenly, and is paid −(a − 24)² / 100. The
    policy takes 22, which earns −0.04; with the bandwidth's noise of σ = 2, −0.08."""
    actions = np.random.default_rng(0).uniform(10, 30, 3000)
    log = [
        tutelage.Episode([[0.0]], [[a]], [-((a - 24) ** 2) / 100], True, log_probs=[-np.log(20)])
        for a in actions
    ]
    demos = tutelage.Dataset.from_arrays([[0.0]], [[22.0]])
    run = tutelage.train(data=demos, steps=500, settings={"action_bounds": [10, 30]})
    found = tutelage.compare(run, log, settings=QUICK)
    values = [estimate["value"] for estimate in found["estimates"].values()]
    assert values == pytest.approx([-0.04, -0.08, -0.08, -0.08], abs=0.012)
    assert found["log_value"]["value"] == pytest.approx(-(100 / 3 + 16) / 100, abs=0.03)
    narrow = tutelage.train(
        data=demos, steps=1, action_units="env", settings={"action_bounds": [10, 12]}
    )
    best, _ = tutelage.rank([narrow, run], log, settings=QUICK)
    assert (best["run"], best["estimates"]) == (str(run.path), found["estimates"])


def test_the_log_and_the_fit_both_look_past_a_cut():
    """Every step pays 1, so with γ = 0.9 the value is 10, though episodes are cut at 20 steps."""
    log = [tutelage.Episode(np.zeros((21, 1)), np.zeros(20, int), np.ones(20), truncated=True)] * 10
    found = tutelage.compare(tutelage.train(data=log, steps=1), log, settings=QUICK)
    assert found["log_value"]["value"] == pytest.approx(10)
    assert found["estimates"]["fqe"]["value"] == pytest.approx(10, abs=0.1)
    assert found["effective_sample_size"] is None


def test_the_estimators_on_two_episodes_worked_out_on_paper():
    steps = importance.Steps(np.array([2, 1]), np.array([1.0, 1, 1]), 0.5)
    weights, once = importance.products(steps, np.log([2, 1.5, 1])), np.ones(2)
    assert weights == pytest.approx([2, 3, 1])
    assert importance.per_decision(steps, weights)(once) == pytest.approx((2 + 1.5 + 1) / 2)
    # The episode that is over keeps its weight of 1 at the second step.
    assert importance.weighted(steps, weights)(once) == pytest.approx(1 + 0.5 * 3 / (3 + 1))
    q, v = np.array([1.0, 2, 0]), np.array([4.0, 6, 1])
    second = 6 + 1.5 * (1 - 2)
    first = 4 + 2 * (1 + 0.5 * second - 1)
    assert importance.doubly_robust(steps, weights, q, v)(once) == pytest.approx((first + 2) / 2)
    assert importance.effective_sample_size(steps, weights) == pytest.approx(16 / 10)


def test_a_runs_checkpoints_are_kept_and_ranked_from_the_command_line(cli):
    tutelage.record(env="CartPole-v1", policy="random", episodes=12, out="log")
    run = tutelage.train(algo="iql", data="log", steps=10, out="run")
    tutelage.resume(run, steps=12)
    quick = "--data", "log", "--set", "estimate.updates=20"
    ranking = cli("evaluate", "run", "--checkpoint", "all", *quick, "--json").json["ranking"]
    assert sorted(each["checkpoint"] for each in ranking) == [2, 4, 6, 8, 10, 12]
    assert len(list(run.path.glob("checkpoints/*/state.safetensors"))) == 1
    alone = cli("evaluate", "run", "--checkpoint", 4, *quick).out
    assert "Fitted Q evaluation" in alone and "no action probabilities" in alone
    ranked = cli("evaluate", "run", "run", *quick).out
    assert "1. run, step" in ranked and "with nothing held out" in alone
    for text in (alone, ranked):
        assert "NOT TRUSTED" in text and "dead time" in text and "to try first" in text
    assert cli("evaluate", "run", "run", "--env", "CartPole-v1").status == 2
    with pytest.raises(InputError, match=r"no checkpoint '3'\. Choose from: last, best, 2, 4"):
        tutelage.load(run, 3)
