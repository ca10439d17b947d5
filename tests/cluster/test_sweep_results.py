"""Ranking, the stored folder and its page, and a trial's thread. None of it starts Ray."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import toys

import tutelage
from tutelage.store.checkpoints import Checkpoint
from tutelage.sweeps import folder
from tutelage.sweeps.folder import LOSS, RETURN, Outcome, SweepFolder
from tutelage.sweeps.plan import Plan, Trial
from tutelage.sweeps.results import results
from tutelage.sweeps.trial_thread import TrialThread

VERSION_1 = Path(__file__).parent.parent / "stored" / "sweep-v1"
HOSTILE = "<script>$\\frac$"

pytestmark = pytest.mark.usefixtures("no_ray")


@pytest.fixture
def stored(here):
    return Path(shutil.copytree(VERSION_1, "stored"))


def made(endings, metric=RETURN, **section):
    """By each variant's name, its seeds' scores, or whole outcomes."""
    seeds = len(next(iter(endings.values())))
    plan = Plan({"sweep": {"grid": {"name": list(endings)}, "seeds": seeds, **section}})
    folder = SweepFolder.new(Path("made"), plan, metric)
    folder.write_plan()
    for variant, each in enumerate(endings.values(), 1):
        for seed, end in enumerate(each):
            if end is not None:
                whole = end if isinstance(end, Outcome) else Outcome("finished", end, 100)
                folder.end(Trial(variant, seed), whole)
    folder.write_results(results(folder))
    return folder


def test_only_whole_variants_are_ranked_however_well_the_others_did(here):
    folder = made(
        {
            "broken": [99, Outcome("failed", 500, 10, "It broke."), 97],
            "low": [1, 2, 3],
            "cut": [Outcome("stopped", 50, 25), None, None],
            "high": [10, 20, 30],
            "waiting": [70, None, None],
        }
    )
    table = results(folder)
    assert [
        (r["rank"], r["settings"]["name"], r["status"], r["mean"]) for r in table["ranking"]
    ] == [
        (1, "high", "finished", 20),
        (2, "low", "finished", 2),
        (None, "waiting", "unfinished", 70),
        (None, "cut", "stopped", 50),
        (None, "broken", "failed", 98),
    ]
    intervals = [row["interval"] for row in table["ranking"]]
    margin = 4.302653 * 10 / 3**0.5
    assert intervals[0] == pytest.approx([20 - margin, 20 + margin]) and not any(intervals[2:])
    assert table["trials"] == {
        "finished": 9,
        "failed": 1,
        "stopped": 1,
        "skipped": 2,
        "unfinished": 2,
    }
    assert "overlaps 1 of the others" in table["notes"][1]
    assert folder.pending() == [Trial(1, 1), Trial(5, 1), Trial(5, 2)]


def test_a_lower_loss_wins_and_of_equals_the_quicker(here):
    table = results(made({"a": [2], "b": [1], "c": [Outcome("finished", 1, 50)]}, LOSS))
    assert [row["settings"]["name"] for row in table["ranking"]] == ["c", "b", "a"]
    assert "One seed gives no interval" in table["notes"][0]


def test_a_stored_sweep_has_the_variants_and_the_table_that_it_had(stored, cli):
    before = json.loads((stored / "results.json").read_text())
    result = cli("resume", stored, "--json")
    assert result.json.pop("sweep") == "stored" and before.pop("format") == 1
    best, then = result.json["ranking"][0], before["ranking"][0]
    assert best.pop("interval") == pytest.approx(then.pop("interval"))
    assert result.json["ranking"] == before["ranking"]
    assert best["settings"] == {"learner.hidden": [32, 32], "learner.learning_rate": 0.0001137}
    lines = [" ".join(line.split()) for line in cli("resume", stored).out.splitlines()]
    assert lines[1] == "1 1 [32, 32] 0.0001137 8,192 282.1 -1867 to 2431"
    assert lines[2] == "- 2 [32, 32] 3.813e-05 4,096 247.8 stopped early"


def test_an_unfinished_trial_shows_the_last_whole_line_of_its_log(stored):
    run = stored / "variant-1-seed-1"
    (run / "trial.json").unlink()
    lines = [line for line in (run / "metrics.jsonl").read_text().splitlines() if RETURN in line]
    (run / "metrics.jsonl").write_text("\n".join([*lines[:2], lines[2][:-20]]))
    outcome = SweepFolder.open(stored).outcome(Trial(1, 1))
    assert outcome == Outcome("unfinished", json.loads(lines[1])[RETURN], 4096)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("sweep.yaml", "format: 1", "format: 2", "Upgrade Tutelage"),
        ("sweep.yaml", "samples: 3", "samples: 4", "has changed since the sweep began"),
        ("sweep.yaml", "metric: eval", "metric: evil", "has changed since the sweep began"),
        ("variant-1-seed-0/trial.json", '"finished"', "[", "trial.json is damaged"),
    ],
)
def test_a_damaged_sweep_is_refused(stored, cli, file, old, new, message):
    (stored / file).write_text((stored / file).read_text().replace(old, new))
    for result in (cli("resume", stored), cli("report", stored, "--out", "a.html")):
        assert result.status == 2 and message in result.err


def test_a_sweep_goes_on_only_as_it_was(here, cli):
    made({"a": [1]})
    again = ["sweep", "made/sweep.yaml", "--out", "made", "--set"]
    assert cli(*again, "sweep.at_once=3").status == 0
    assert "whose sweep.seeds differs" in cli(*again, "sweep.seeds=2").err
    assert "cannot change 'steps'" in cli("resume", "made", "--steps", 5).err
    assert "already exists" in cli("sweep", "made/sweep.yaml", "--out", ".").err


def test_force_never_replaces_an_input_or_a_users_own_file(stored, cli):
    Path("sweep.yaml").write_text("{algo: ppo, env: CartPole-v1, sweep: {seeds: 2}}  # Mine.")
    checkpoints = VERSION_1.parent / "run-v1" / "ppo" / "checkpoints"
    shutil.copytree(checkpoints, stored / "variant-1-seed-0" / "checkpoints")
    from_it = ["--force", "--set", "init=stored/variant-1-seed-0"]
    assert "holds the source" in cli("sweep", "sweep.yaml", "--out", stored, *from_it).err
    assert "holds the source" in cli("sweep", stored / "sweep.yaml", "--out", stored, "--force").err
    assert "would write over" in cli("sweep", "sweep.yaml", "--out", ".", "--force").err


def test_early_stopping_remembers_the_standings_from_before_a_resume(stored):
    from tutelage.sweeps.tuning import FirstSeeds

    shutil.rmtree(stored / "variant-6-seed-0")
    for score, decision in ((1, "STOP"), (500, "CONTINUE")):
        trial, result = SimpleNamespace(config={"trial": (6, 0)}), {"share": 0.25, "steps": 2048}
        scheduler = FirstSeeds(SweepFolder.open(stored))
        assert scheduler.on_trial_result(None, trial, result | {"score": score}) == decision


def test_the_page_has_the_ranking_the_curves_and_each_setting(stored):
    page = tutelage.report(stored, out="a.html").read_text("utf-8")
    for part in ("282.1", "95%: −1,867 to 2,431", "stopped early", "5 skipped"):
        assert part in page
    for chart in ("Final return", "Return against environment steps", "learner.learning_rate"):
        assert f'aria-label="{chart}"' in page
    with pytest.raises(tutelage.InputError, match="Give it alone"):
        tutelage.report(stored, stored / "variant-1-seed-0", out="b.html")


@pytest.mark.parametrize("other", [1e308, None])
def test_the_page_shows_failures_and_names_as_text(here, other):
    made({HOSTILE: [Outcome("failed", error=f"Oh {HOSTILE}")], HOSTILE * 9: [other]})
    page = tutelage.report("made", out="a.html").read_text("utf-8")
    assert "variant-1-seed-0 failed: Oh &lt;script&gt;" in page and "<script" not in page


def test_a_halted_run_is_saved_and_goes_on_with_its_python_objects(here):
    values = {"algo": "bc", "data": {"sources": [toys.linear(episodes=10)]}, "steps": 30}
    values |= {"log_every": 10, "learner": {"hidden": [4]}}

    def work(thread):
        return {"run": thread.train(values, here / "run", thread.report)}

    thread = TrialThread(work)
    assert [thread.next()["updates"] for _ in range(2)] == [10, 20]
    thread.halt()
    assert Checkpoint.find(here / "run").steps == 20
    thread = TrialThread(work)
    assert thread.next()["updates"] == thread.next()["run"].updates == 30
    gauge = folder.Gauge(here / "run", LOSS, iterations=2)
    assert [(each.steps, each.share) for each in gauge.history] == [(10, 0.5), (20, 1), (30, 1.5)]
