import json
import shutil

import numpy as np
import pytest
import toys

import tutelage
from tutelage.cli import text
from tutelage.judge.improvement import Improvement
from tutelage.maths.statistics import difference_interval

SHOWN = np.array([[-1.0], [1]])


def found(returns, successes=None, repeats=0):
    return tutelage.Evaluation(tuple(returns), (1,) * len(returns), repeats, successes)


def test_the_interval_on_paper():
    """The gaps 1, 2 and 3, with −3 and 3 added: a mean of 1.2 and a variance of 6.2."""
    margin = 2.776445 * (6.2 / 5) ** 0.5
    interval = difference_interval(np.zeros(3), np.array([1.0, 2, 3]))
    assert interval == pytest.approx((1.2 - margin, 1.2 + margin))


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda rng: (rng.normal(0, 1, 20), rng.normal(-0.2, 1, 20)), -0.2),
        (lambda rng: (1.0 * (rng.random(20) < 0.95), 1.0 * (rng.random(20) < 0.9)), -0.05),
        # A little better as a rule, but it falls in one episode of five.
        (
            lambda rng: (rng.normal(100, 1, 20), rng.normal(105, 1, 20) * (rng.random(20) > 0.2)),
            -16,
        ),
    ],
)
def test_the_interval_holds_and_a_worse_policy_is_seldom_called_better(draw, truth):
    rng = np.random.default_rng(0)
    verdicts = [Improvement.of(*map(found, draw(rng)), False) for _ in range(400)]
    assert np.mean([each.interval[0] <= truth <= each.interval[1] for each in verdicts]) > 0.93
    assert np.mean([each.verdict == "better" for each in verdicts]) < 0.02


def test_successes_decide_unless_both_always_succeed():
    slow, quick = found([9.0] * 20, (True,) * 20), found([1.0] * 20, (True,) * 20)
    hovering = found([50.0] * 20, (False,) * 20)
    assert Improvement.of(quick, hovering, False).verdict == "worse"
    assert Improvement.of(slow, quick, False).measure == "return"
    forfeited = Improvement.of(slow, quick, True)
    assert (forfeited.measure, forfeited.verdict) == ("success_rate", "unknown")
    assert forfeited.interval[0] < -0.1  # Twenty successes do not show that it never fails.


def test_a_task_without_luck_needs_one_episode():
    exact = Improvement.of(found([-17] * 9, repeats=8), found([-15] * 9, repeats=8), False)
    assert (exact.interval, exact.verdict, exact.episodes) == ((2, 2), "better", 1)


def clone(actions, **more):
    demos = tutelage.Dataset.from_arrays(SHOWN, actions, terminated=[1, 1])
    return tutelage.train(algo="bc", data=demos, env="toys:Bandit-v0", steps=500, **more)


def bribe(batch):
    return -10 * batch.action.continuous[:, 0] * batch.obs[:, 0]


def test_a_run_says_first_that_it_gained_nothing_or_got_worse_and_what_to_try(here):
    start = clone(SHOWN / 2)
    config = {"algo": "td3", "init": start, "rewards": {"bribe": bribe}, "env": "toys:Bandit-v0"}
    guarded = tutelage.train(config | {"guard.episodes": 4}, steps=1500)
    assert (guarded.improvement.verdict, guarded.improvement.interval) == ("unknown", (0, 0))
    first = str(guarded).splitlines()[0]
    assert first.startswith("Not improved") and "--steps" in first

    misled = tutelage.train(config, steps=1500)
    assert misled.improvement.start == pytest.approx(0, abs=0.01) and misled.improvement.end < -1
    assert str(misled).startswith("Got worse") and "--checkpoint stage-0" in misled.advice
    shutil.rmtree(start.path)  # The run has its own copy of its start.
    kept = tutelage.evaluate(misled, checkpoint="stage-0")
    assert kept.return_mean == pytest.approx(0, abs=0.01)
    longer = tutelage.resume(misled, steps=1600, settings={"rewards": {"bribe": bribe}})
    assert longer.improvement.verdict == "worse"


def test_the_verdict_is_in_the_json_and_the_report_and_outlives_the_process(here):
    config = {"algo": "td3", "init": clone(-SHOWN / 2), "env": "toys:Bandit-v0"}
    run = tutelage.train(config, steps=1500, settings={"evaluation.verdict_episodes": 30})
    values = json.loads(json.dumps(text.run(run).values["improvement"]))
    assert (values["verdict"], values["episodes"], values["measure"]) == ("better", 30, "return")
    assert 0 < values["interval"][0] <= values["end"] - values["start"] <= values["interval"][1]
    assert tutelage.resume(run).improvement == run.improvement
    tutelage.report(run, out="page.html")
    assert "Against its start" in (here / "page.html").read_text()


def test_there_is_no_verdict_without_a_start_or_when_it_is_turned_off(here, quick_compiling):
    start, brief = (
        clone(SHOWN),
        toys.small("td3") | {"env": "toys:Bandit-v0", "evaluation.every": 8},
    )
    brief["learner"].pop("hidden")
    assert start.improvement is None and tutelage.train(brief).improvement is None
    assert tutelage.train(brief, init=start).improvement is not None
    assert (
        tutelage.train(brief | {"evaluation.verdict_episodes": 0}, init=start).improvement is None
    )
