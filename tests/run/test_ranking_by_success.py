import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import toys
from success_toys import Dilemma, Errand

import tutelage
from tutelage import Dataset, Episode, Evaluation, Run
from tutelage.cli import sweeps, text
from tutelage.data.checks.comparable import best_reward_mean, why_incomparable
from tutelage.store.checkpoint_manager import CheckpointManager, Snapshot
from tutelage.sweeps.folder import RETURN, SUCCESS, Gauge, Outcome, SweepFolder
from tutelage.sweeps.plan import Plan, Trial
from tutelage.sweeps.results import results


def recordings(lengths, terminated=False, rewarded=True):
    def episode(n):
        rewards = np.arange(n) / 10 if rewarded else None
        return Episode(np.zeros((n + 1, 2)), np.arange(n) % 2, rewards, terminated, not terminated)

    return Dataset(map(episode, lengths))


@pytest.mark.parametrize(
    ("dataset", "limit", "reason"),
    [
        (recordings([30, 30, 29]), 30, None),
        (recordings([30, 30, 30, 30, 4]), 30, None),
        (recordings([5, 9, 20], terminated=True), 30, None),
        (recordings([20, 20]), None, None),
        (recordings([10, 14]), 30, "the demonstrations were stopped after about 12 steps, while"),
        (recordings([30, 8, 30]), 30, "1 of the 3 demonstrations were stopped after about 8 steps"),
        (recordings([50, 60], terminated=True), 30, "went on for about 55 steps"),
        (recordings([5, 9, 20]), None, "anything from 5 to 20 steps"),
        (recordings([30], rewarded=False), 30, "have no rewards"),
    ],
)
def test_returns_are_comparable_if_episodes_end_alike(dataset, limit, reason):
    found = why_incomparable(dataset, limit)
    assert found is None if reason is None else reason in found


def test_peoples_pushes_were_stopped_early(samples):
    pushes = tutelage.read(samples / "human" / "pusht_keypoints.npz")
    assert "after about 125 steps" in why_incomparable(pushes, 300)
    assert best_reward_mean(pushes) == pytest.approx(0.89, abs=0.005)


def test_the_summary_compares_best_rewards_where_returns_cannot_be(here, quick_compiling):
    env = {"id": Errand, "wrappers": [{"name": "TimeLimit", "max_episode_steps": 4}]}
    config = toys.small("bc") | {"env": env, "evaluation": {"episodes": 4, "envs": 1}}
    run = tutelage.train(config, data=recordings([2, 3]), quiet=True)
    values, lines = text.run(run).values, [" ".join(row.split()) for row in str(run).splitlines()]
    assert values["demonstration_return"] is None and "time limit is 4" in values["incomparable"]
    assert values["evaluation"]["success_rate"] == run.metrics["eval/success_rate"] == 0.5
    assert lines[1] == "Policy's success 50.0% (95% interval 15.0% to 85.0%, 2 of 4 episodes)"
    assert lines[3].startswith("Demonstrations' return Not comparable, since the demonstrations")
    assert lines[4] == "Mean best reward Policy 1.5, demonstrations 0.15"

    config["env"] |= {"kwargs": {"style": "none"}}
    run = tutelage.train(config, data=recordings([4, 4]), quiet=True)
    assert run.demonstration_return == pytest.approx(0.6) and run.incomparable is None
    assert not any("success" in name or "best" in name for name in run.metrics)
    assert "success" not in str(run).partition("Saved in")[0]


def test_a_clone_that_succeeds_stays_the_best_through_stages_and_resumes(here, quick_compiling):
    """The learner then finds that failing pays. The flag is given only on success."""
    seen = np.linspace(-1, 1, 8)[:, None]
    demos = Dataset.from_arrays(seen, np.ones(8, int), np.zeros(8), terminated=np.ones(8))
    clone = {"algo": "bc", "steps": 50, "learner": {"hidden": [16], "learning_rate": 0.01}}
    config = {"stages": [clone], "algo": "pg", "envs": 2, "steps": 320, "log_every": 32}
    config |= {"learner": {"rollout_steps": 32, "learning_rate": 0.1}, "evaluation.every": 320}
    run = tutelage.train(config, data=demos, env="success_toys:Dilemma", quiet=True)
    run = tutelage.resume(run, steps=352, quiet=True)
    assert (run.evaluation.return_mean, run.evaluation.success_rate) == (1, 0)
    best = tutelage.evaluate(run, checkpoint="best")
    assert (best.return_mean, best.success_rate) == (0, 1)
    trained = next(line for line in toys.log(run) if "train/return_mean" in line)
    assert trained["train/success_rate"] == pytest.approx(1 - trained["train/return_mean"])


def test_a_worker_sends_its_flags_and_the_keys_that_it_saw(here, quick_compiling):
    config = toys.small("bc") | {"evaluation": {"episodes": 8, "workers": 1}}
    demos = Dataset.from_arrays(np.zeros((2, 1)), [0, 1], terminated=[1, 1])
    env = {"id": "success_toys:Lottery", "success_key": "won"}
    run = tutelage.train(config, data=demos, env=env, quiet=True)
    (warning,) = [each for each in run.warnings if "success_key" in each]
    assert "the keys 'is_success', 'took'." in warning and run.evaluation.success_rate is None
    assert run.evaluation.best_rewards == run.evaluation.returns


def test_a_named_key_that_appears_late_draws_no_warning(capfd):
    actions = iter([0, 0, 1])
    env = {"id": Dilemma, "kwargs": {"key": "won"}, "success_key": "won"}
    found = tutelage.evaluate(lambda obs: next(actions), env=env, episodes=3)
    assert found.successes == (False, False, True) and "Warning" not in capfd.readouterr().err


def best_after(manager, *lines):
    for steps, (success, earned) in enumerate(lines, 1):
        manager.consider(Snapshot(steps, None, {}), {RETURN: earned, SUCCESS: success})
    return manager._best_steps


def test_returns_only_break_ties_between_checkpoints():
    assert best_after(CheckpointManager(None, True), (0, 9), (0.5, 1), (0.4, 99)) == 2
    assert best_after(CheckpointManager(None, True), (0.5, 1), (0.5, 3), (0.5, 2)) == 2


def test_the_best_of_an_earlier_release_is_kept_when_a_success_replaces_it():
    manager = CheckpointManager(None, True)
    manager.restore({"kept": [], "criterion": RETURN, "best_score": 5, "best_steps": 100})
    assert best_after(manager, (0, 4)) == 100
    assert best_after(manager, (0.1, 4), (0.2, 4)) == 2 and manager._kept == [100]


def swept(endings):
    """By each variant's name, the success rate and the return of its two seeds."""
    plan = Plan({"sweep": {"grid": {"name": list(endings)}, "seeds": 2}})
    folder = SweepFolder.new(Path("made"), plan, RETURN)
    folder.write_plan()
    folder.write_results({})
    for variant, each in enumerate(endings.values(), 1):
        for seed, (success, earned) in enumerate(each):
            folder.end(Trial(variant, seed), Outcome("finished", earned, 100, success=success))
    return folder


def test_a_sweep_ranks_by_success_unless_an_earlier_release_began_it(here):
    endings = {
        "hovers": [(None, 90), (None, 92)],
        "slow": [(0.1, 1), (0.2, 3)],
        "quick": [(0.3, 5), (None, 7)],
    }
    table = results(SweepFolder.open(swept(endings).path))
    ranking = [(r["settings"]["name"], r["mean"], r["return_mean"]) for r in table["ranking"]]
    assert ranking == [("quick", 0.15, 6), ("slow", 0.15, 2), ("hovers", 0, 91)]
    assert table["metric"] == SUCCESS
    lines = [
        " ".join(row.split()) for row in sweeps.ranked(table | {"sweep": "made"}).text.split("\n")
    ]
    assert lines[0].endswith("Steps Return Success rate 95% interval")
    assert lines[1] == "1 3 quick 100 6 0.15 0 to 1"

    stored = Path("made/sweep.yaml")
    stored.write_text(stored.read_text().replace("  by_success: true\n", ""))
    table = results(SweepFolder.open(Path("made")))
    assert table["metric"] == RETURN and table["ranking"][0]["mean"] == 91


def test_early_stopping_goes_by_success(here):
    tuning = pytest.importorskip("tutelage.sweeps.tuning")
    scheduler = tuning.FirstSeeds(swept({name: [] for name in "abcd"}))

    def goes_on(variant, success, earned):
        line = {RETURN: earned, "env_steps": 30} | ({SUCCESS: success} if success else {})
        Path("config.yaml").write_text("steps: 100\nstages: []")
        Path("metrics.jsonl").write_text(json.dumps(line))
        report = Gauge(Path(), RETURN).history[-1]._asdict()
        trial = SimpleNamespace(config={"trial": (variant, 0)})
        return scheduler.on_trial_result(None, trial, report) == scheduler.CONTINUE

    entries = (1, 0.5, 10), (2, 0.5, 9), (3, None, 1000), (4, 0.6, -1000)
    assert [goes_on(*entry) for entry in entries] == [True, False, False, True]


def test_success_is_averaged_over_seeds():
    def run(successes):
        return Run(Path("run"), 1, 0, 1.0, evaluation=Evaluation((1, 2), (1, 1), 0, successes))

    answer = text.runs([run((True, True)), run((True, False)), run(None)])
    assert (answer.values["success_rate"], answer.values["success_interval"]) == (0.5, (0, 1))
    assert answer.text.startswith("Success over the seeds: 50.0%")
    answer = text.runs([run(None), run(None)])
    assert answer.values["success_rate"] is None and answer.text.startswith("Return over")
