"""Reading a sweep's file, and all that is refused before Ray starts."""

import re
import sys
from pathlib import Path

import pytest
import toys

import tutelage
from tutelage.config.combining import read_config
from tutelage.config.text import parse_pairs, read_yaml, to_yaml
from tutelage.sweeps import check
from tutelage.sweeps.plan import Plan, Trial
from tutelage.system.display import Display

PPO = {"algo": "ppo", "env": "CartPole-v1"}
RATE = "learner.learning_rate"

pytestmark = pytest.mark.usefixtures("no_ray")


def drawn(distribution, samples=500, **more):
    plan = Plan({"sweep": {"random": {"x": distribution}, "samples": samples}, **more})
    return [variant["x"] for variant in plan.variants.values()]


def metric_of(plan):
    return check.check(plan, check.settings_of(plan, plan.variants), Display())


def test_every_point_of_the_grid_gets_the_same_draws_and_every_seed_the_same_values():
    grid = {"algo": ["ppo", "pg"], "learner": {"hidden": [[8], [8, 8]]}}
    section = {"grid": grid, "random": {RATE: {"uniform": [0, 1]}}, "samples": 3, "seeds": 2}
    plan = Plan(PPO | {"seed": 5, "learner": {"epochs": 2}, "sweep": section})
    rates = [variant[RATE] for variant in plan.variants.values()]
    assert len(set(rates)) == 3 and rates == rates[:3] * 4
    assert plan.trials == [Trial(variant, seed) for seed in (5, 6) for variant in range(1, 13)]
    assert plan.values(Trial(10, 6)) == {
        "algo": "pg",
        "env": {"id": "CartPole-v1"},
        "seed": 6,
        "learner": {"epochs": 2, "hidden": [8, 8], "learning_rate": rates[0]},
    }


def test_draws_repeat_with_the_seed_and_stay_when_more_are_added():
    uniform = {"uniform": [0, 1]}
    assert drawn(uniform, 3) == drawn(uniform, 9)[:3] != drawn(uniform, 3, seed=1)
    both = Plan({"sweep": {"random": {"w": uniform, "x": uniform}, "samples": 3}}).variants
    assert [v["x"] for v in both.values()] == drawn(uniform, 3) != [v["w"] for v in both.values()]


def test_draws_follow_their_distributions():
    logs, narrow = drawn({"log_uniform": [1e-5, 1e-1]}), drawn({"uniform": [0.9999, 0.99999]})
    assert min(logs) >= 1e-5 and max(logs) <= 1e-1
    assert sum(value < 1e-4 for value in logs) / len(logs) == pytest.approx(0.25, abs=0.06)
    assert min(narrow) >= 0.9999 and max(narrow) <= 0.99999 and len(narrow) > 450
    assert sum(narrow) / len(narrow) == pytest.approx(0.999945, abs=4e-6)
    assert sorted(drawn({"integer": [-1, 2]})) == [-1, 0, 1, 2]
    assert sorted(drawn({"choice": [[8], [4, 4]]})) == [[4, 4], [8]]


def test_set_replaces_an_axis_however_the_file_spelt_it():
    file = {"sweep": {"grid": {"learner.hidden": [[1]], RATE: [1]}, "random.x.uniform": [0, 1]}}
    pairs = ["sweep.grid.learner.hidden=[[2],[2]]", "sweep.random.x={integer: [3, 4]}"]
    plan = Plan(file, parse_pairs([*pairs, f"sweep.random.{RATE}.choice=[7]", "sweep.seeds=[4,2]"]))
    assert sorted(map(list, map(dict.values, plan.variants.values()))) == [[[2], 3, 7], [[2], 4, 7]]
    assert plan.seeds == [4, 2]


def test_a_plan_that_is_written_down_gives_the_same(here):
    section = {"grid": {"learner": [{"hidden": (4,)}, {}], "algo": ("pg",)}, "seeds": [3]}
    plan = Plan(PPO | {"sweep": section | {"random": {RATE: {"log_uniform": [1e-6, 1]}}}})
    Path("again.yaml").write_text(to_yaml(plan.written()))
    again = Plan(read_yaml(here / "again.yaml"))
    assert again.written() == plan.written() and len(again.variants) == 20
    assert again.settings(20) == plan.settings(20)


def test_varied_paths_start_from_the_files_folder(here):
    (here / "lab" / "demos").mkdir(parents=True)
    (file := Path("lab/s.yaml")).write_text("sweep: {grid: {data: [demos, other], algo: [demos]}}")
    plan = Plan(read_config(file), folder=file.parent)
    assert plan.sweep.grid == {"data": [str(Path("lab/demos")), "other"], "algo": ["demos"]}


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("null", "no section `sweep`"),
        ("3", "it is a section"),
        ("{gird: {algo: [pg]}}", "Did you mean 'grid'"),
        ("{steps: 5}", "Put 'steps' at the top level"),
        ("{grid: [algo]}", "`setting: values`"),
        ("{grid: {algo: pg}}", "Give a list"),
        ("{grid: {algo: []}}", "Give a list"),
        ("{grid: {seed: [1, 2]}}", "Give sweep.seeds"),
        ("{grid: {cluster: [{}]}}", "cannot vary 'cluster'"),
        ("{grid: {steps: {uniform: [1, 2]}}}", "Move it to sweep.random"),
        ("{grid: {steps: [1]}, random: {steps: {choice: [2]}}}", "varies 'steps' twice"),
        ("{grid: {steps: [1]}, samples: 4}", "counts the draws"),
        ("{random: {steps: [1, 2]}}", "needs a distribution"),
        ("{random: {steps: {loguniform: [1, 2]}}}", "Did you mean 'log_uniform'"),
        ("{random: {steps: {log_uniform: [0, 2]}}}", "0 < LOW < HIGH"),
        ("{random: {steps: {uniform: [2, 1]}}}", "LOW < HIGH"),
        ("{random: {steps: {uniform: [1, .inf]}}}", "finite"),
        ("{random: {steps: {integer: [1, 2.5]}}}", "cannot be 2.5"),
        ("{random: {steps: {integer: [1, 2, 3]}}}", "use `choice`"),
        ("{seeds: 0}", "'sweep.seeds' cannot be 0"),
        ("{seeds: 2000000000}", "over 10,000 trials"),
        (f"{{grid: {{{', '.join(f'k{n}: [1, 2, 3]' for n in range(200))}}}}}", "over 10,000"),
        ("{grid: {stpes: [8]}}", "Did you mean 'steps'"),
        ("{grid: {learner.learning_rat: [1]}}", "Did you mean 'learning_rate'"),
        ("{grid: {learner.hidden: [64, 64]}}", "With learner.hidden=64: "),
        ("{grid: {algo: [ppo, pg], learner.clip: [0.1]}}", "With algo=pg, learner.clip=0.1: "),
        ("{grid: {algo: [ppo, td3]}}", "With algo=td3: "),
        ("{grid: {env: [CartPole-v1, CartPol-v1]}}", "Cannot make the environment CartPol-v1"),
        ("{grid: {evaluation.every: [0]}}", "nothing to rank trials by"),
        ("{grid: {evaluation.every: [999999]}, stop_early: true}", "only one, at its end"),
    ],
    ids=lambda text: text[:40],
)
def test_a_wrong_sweep_is_refused_before_ray_starts(section, message, cli, here):
    Path("s.yaml").write_text(f"algo: ppo\nenv: CartPole-v1\nsweep: {section}\n")
    result = cli("sweep", "s.yaml", "--out", "out", "--json")
    assert result.status == 2 and message in result.json["error"]
    assert not Path("out").exists()


def test_python_objects_cannot_be_varied_nor_a_varied_setting_set(here):
    with pytest.raises(tutelage.InputError, match="has no name for the table"):
        tutelage.sweep(PPO | {"sweep.grid.env": [lambda: None]}, out="out")
    with pytest.raises(tutelage.InputError, match=re.escape("sweep.grid.steps=[VALUE]")):
        tutelage.sweep(PPO | {"sweep.grid.steps": [8, 9]}, out="out", settings={"steps": 8})


def test_without_an_environment_the_held_out_loss_ranks_if_there_is_one(here):
    config = {"algo": "bc", "sweep.seeds": 2}
    assert metric_of(Plan(config | {"data": toys.linear(episodes=10)})) == "held_out/loss"
    with pytest.raises(tutelage.InputError, match="from 10 episodes or more"):
        metric_of(Plan(config | {"data": toys.linear(episodes=9)}))


def test_without_ray_a_sweep_gives_the_install_line(here, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    for function in (tutelage.sweep, tutelage.trainable):
        with pytest.raises(tutelage.InputError, match=re.escape('pip install ".[ray]"')):
            function(PPO | {"sweep.seeds": 2}, out="out")


def test_the_manuals_sweep_is_sound(here):
    page = (Path(__file__).parents[2] / "docs" / "scaling.md").read_text("utf-8")
    Path("rates.yaml").write_text(re.search(r"```yaml ray\n(.*?)```", page, re.DOTALL)[1])
    plan = Plan(read_config(here / "rates.yaml"))
    assert (len(plan.variants), len(plan.trials), metric_of(plan)) == (8, 24, "eval/return_mean")
