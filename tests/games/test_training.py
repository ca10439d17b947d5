"""Training in a game, with one behaviour and with several."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import stand_ins
import toys
from stand_ins import BRISK

import tutelage
from tutelage import InputError
from tutelage.api.configuring import Request
from tutelage.config.text import read_yaml
from tutelage.system.display import Display

pytestmark = pytest.mark.usefixtures("quick_compiling")

PROBE = {"name": "Probe", "branches": [3], "agents": 4, "blind": True}
MOVER = {"name": "Mover", "continuous": 1, "agents": 3, "blind": True, "max_step": 7}


def test_a_run_learns_in_two_copies_logs_the_games_statistics_and_leaves_its_model(game, cli):
    build = game(PROBE | {"statistics": True, "periods": [1, 2], "masks": True})
    run = tutelage.train(BRISK | {"envs": 2, "log_every": 400}, env=build.env, steps=800, out="run")
    assert (run.env_steps, run.behavior, run.evaluation.return_mean >= 8) == (800, "Probe", True)
    assert sorted(event["seed"] for event in build.events("greeted")) == [0, 1]
    line = toys.log(run)[-1]
    assert line["game/Probe/Mean"] == line["game/Probe/Latest"] == 2 < 400 < line["game/Probe/Sum"]
    model = onnxruntime.InferenceSession(run.model)
    given = {"obs_0": np.float32([[-1], [1]]), "action_masks": np.ones((2, 3), "f")}
    assert model.run(["deterministic_discrete_actions"], given)[0].ravel().tolist() == [0, 2]
    Path("elsewhere").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir("elsewhere")
        assert tutelage.evaluate("../run").return_mean >= 8
    build.change()
    assert cli("report", "run", "--out", "page.html").status == 0 and not build.events("started")
    tutelage.train(algo="ppo", env="CartPole-v1", steps=1, out="run", force=True)
    assert not run.model.exists()


def test_sac_learns_mixed_actions_and_its_model_has_its_memory(game):
    build = game(PROBE | {"continuous": 1, "branches": [2, 3], "masks": True})
    policy = {"memory": "lstm", "memory_size": 4, "sequence_length": 10}
    learner = {"hidden": [16], "batch_size": 40, "learning_rate": 0.01, "warmup_steps": 200}
    config = {"algo": "sac", "policy": policy, "learner": learner | {"discount": 0.5}}
    run = tutelage.train(config, env=build.env, steps=800)
    assert run.evaluation.return_mean == 10 > toys.log(run)[2]["train/return_mean"]
    inputs = {
        each.name: each.shape for each in onnxruntime.InferenceSession(run.model).get_inputs()
    }
    assert inputs["recurrent_in"][-1] >= 8


def test_in_the_editor_the_plan_its_guard_and_its_evaluations_share_one_connection(game):
    build, port = game(PROBE), stand_ins.free_port()
    build.record("a.demo", episodes=5)
    playing = build.editor(port)
    settings = {"env.game.port": port, "evaluation.every": 500, "record": True}
    settings |= {
        "stages": [{"algo": "bc", "steps": 100, "learner.hidden": [16]}],
        "guard.episodes": 4,
    }
    run = tutelage.train(BRISK | settings, data="a.demo", env="unity://editor", steps=1000)
    playing.join()
    assert len(build.events("greeted")) == 1
    assert (run.improvement.start, run.improvement.end) == (10, 10)
    assert run.metrics["guard/champion_mean"] == 10
    assert {line.get("train/length_mean", 10) for line in toys.log(run)} == {10}
    experience = tutelage.read(run.path / "experience")
    assert experience.steps == 1000 and max(map(len, experience)) == 10


TWO = """
default_settings:
  hyperparameters: {batch_size: 32, buffer_size: 64, learning_rate: 0.01}
  network_settings: {hidden_units: 16, num_layers: 1}
  summary_freq: 200
behaviors:
  Probe: {max_steps: 1600}
  Mover: {max_steps: 600}
  Stale: {}
"""


def test_each_behaviour_gets_a_run_and_a_finished_one_goes_on_acting(game, cli):
    build = game(PROBE, MOVER | {"appears": 60})
    Path("trainer.yaml").write_text(TWO)
    result = cli("train", "trainer.yaml", "--env", build.env, "--out", "out", "--json")
    runs = {run["behavior"]: run for run in result.json["runs"]}
    assert {name: run["env_steps"] for name, run in runs.items()} == {"Mover": 600, "Probe": 1600}
    assert [run["evaluation"]["return_mean"] for run in runs.values()] == [7, 10]
    assert sorted(entry.name for entry in Path("out").iterdir()) == ["Mover", "Probe"]
    assert "never showed the behaviour 'Stale'" in result.err
    assert len(build.events("greeted")) == 1

    def last_of_the_mover():
        return [e["earned"] for e in build.events("episode") if "Mover" in e["key"]][-6:]

    assert last_of_the_mover() == [7] * 6
    build.change(behaviors=[PROBE, MOVER])
    assert cli("evaluate", "out/Probe", "--json").json["return_mean"] == 10
    assert last_of_the_mover() == [7] * 6
    resumed = cli("resume", "out", "--steps", 1700, "--json").json["runs"]
    assert [run["env_steps"] for run in resumed] == [1700, 1700]
    build.change()
    assert tutelage.resume("out/Probe", steps=2000).env_steps == 2000
    assert last_of_the_mover() == [7] * 6


def test_behaviours_are_found_without_a_file_and_their_names_stay_inside_the_folder(game):
    build = game(PROBE | {"name": "../Up"}, MOVER)
    runs = tutelage.train(BRISK | {"envs": 2}, env=build.env, steps=64, out="out")
    assert [(run.behavior, run.path.parent.name) for run in runs] == [
        ("../Up", "out"),
        ("Mover", "out"),
    ]


def test_runs_that_only_lie_side_by_side_do_not_play_together(game):
    build = game(PROBE, MOVER)
    for name in ("Probe", "Mover"):
        settings = {"behavior": name, "env.game.parameters": {name: 1}, "evaluation.every": 0}
        tutelage.train(BRISK, env=build.env, steps=8, out=f"runs/{name}", settings=settings)
    build.change()
    tutelage.evaluate("runs/Probe", episodes=1)
    assert [event["name"] for event in build.events("parameter")] == ["Probe"]


def test_each_seed_has_its_own_game_and_small_rollouts_keep_up_with_many_agents(game):
    build = game(PROBE | {"agents": 20, "picture": [3, 4, 4]})
    numbers = "{batch_size: 8, buffer_size: 8, num_epoch: 1}"
    Path("trainer.yaml").write_text(f"behaviors: {{Probe: {{hyperparameters: {numbers}}}}}")
    runs = tutelage.repeat("trainer.yaml", env=build.env, steps=80, seeds=[3, 5], out="out")
    assert [event["seed"] for event in build.events("greeted")] == [3, 5]
    assert [run.updates for run in runs] == [10, 10]
    assert read_yaml(Path("out/seed-5/config.yaml"))["statistics"] == "running"


def test_a_curriculum_belongs_to_the_run_of_the_behaviour_that_it_follows(capfd):
    def asked(owner, name, trained):
        first = {"value": 1, "completion_criteria": {"behavior": owner}}
        game = {"parameters": {"wall": {"curriculum": [first, {"value": 2}]}, "mass": 3}}
        config = {"env": {"id": "unity://editor", "game": game | {"lessons": {"wall": 1}}}}
        game = Request(config, {}, {}, trust=False).settings(Display(), name, trained).env.game
        return game["parameters"], game["lessons"]

    assert asked("A", "A", "AB")[1] == asked(None, "A", "A")[1] == {"wall": 1}
    assert asked("A", "B", "AB") == ({"mass": 3}, {})
    assert capfd.readouterr().err == ""
    assert asked("A", "B", "B") == ({"wall": 2, "mass": 3}, {})
    assert "stays at lesson 1" in capfd.readouterr().err
    with pytest.raises(InputError, match="must all follow one behaviour"):
        asked(None, "A", "AB")


def test_a_behaviour_that_the_file_does_not_list_is_refused(game):
    Path("trainer.yaml").write_text("behaviors: {Probe: {}}")
    with pytest.raises(InputError, match=r"behaviour 'Mover'.*lists only Probe"):
        tutelage.train("trainer.yaml", env=game(PROBE, MOVER).env, out="out")
    assert not Path("out").exists()


CURRICULUM = """
behaviors:
  Probe:
    hyperparameters: {batch_size: 32, buffer_size: 64, learning_rate: 0.01}
    network_settings: {hidden_units: 16, num_layers: 1}
    max_steps: 1200
    summary_freq: 200
env_settings: {env_path: Game, seed: 7, num_areas: 3, env_args: [--level, 2]}
engine_settings: {time_scale: 5}
environment_parameters:
  mass: {sampler_type: uniform, sampler_parameters: {min_value: 0.5, max_value: 10}}
  size: {sampler_type: gaussian, sampler_parameters: {mean: 2, st_dev: 0.25}}
  wind: {sampler_type: multirangeuniform, sampler_parameters: {intervals: [[1, 2], [4, 8]]}}
  worth:
    curriculum:
      - value: 4
        completion_criteria: {behavior: Probe, threshold: 32, min_lesson_length: 8}
      - value: 2
        completion_criteria: {behavior: Probe, measure: progress, threshold: 0.75,
                              require_reset: true}
      - value: 1
        completion_criteria: {behavior: Probe, threshold: 11}
      - value: 0
"""


def test_a_curriculum_advances_by_reward_and_progress_and_goes_on_where_it_was(game):
    build = game(PROBE)
    Path("trainer.yaml").write_text(CURRICULUM)
    run = tutelage.train("trainer.yaml", settings={"evaluation.every": 400})

    def sent(name):
        return [event["value"] for event in build.events("parameter") if event["name"] == name]

    assert sent("worth") == [4, 2, 1]
    assert sent("mass") + sent("size") + sent("wind") == [
        [0, 0.5, 10],
        [1, 2, 0.25],
        [2, 1, 2, 4, 8],
    ]
    assert [(each["seed"], each["areas"]) for each in build.events("greeted")] == [(7, 3)]
    assert build.events("time_scale")[0]["value"] == 5
    assert "--level 2" in " ".join(build.events("started")[0]["arguments"])
    lessons = [line["lesson/worth"] for line in toys.log(run)]
    assert lessons == sorted(lessons) and lessons[3:] == [1, 2, 2]
    assert run.evaluation.return_mean == 10
    assert not list(run.path.glob("checkpoints/step-000000[48]00"))  # Easier lessons paid more.
    build.change()
    assert tutelage.evaluate(run).return_mean == 10
    tutelage.resume(run, steps=1300)
    assert sent("worth") == [1, 1]


def test_a_guard_is_refused_with_a_curriculum(game):
    game(PROBE).record("a.demo", episodes=2)
    Path("trainer.yaml").write_text(CURRICULUM)
    with pytest.raises(InputError, match=r"guard\.episodes=0"):
        tutelage.train("trainer.yaml", settings={"guard.episodes": 4})
