from pathlib import Path

import pytest
import toys

import tutelage
from tutelage import InputError
from tutelage.config.combining import combine
from tutelage.config.mlagents import TrainerFile, is_trainer_file
from tutelage.config.text import read_yaml

IMITATION = """
behaviors:
  Cart:
    trainer_type: ppo
    hyperparameters:
      batch_size: 16
      buffer_size: 64
      learning_rate: 1e-4
      beta: 1.0e-2
      epsilon: 0.3
      lambd: 0.9
      num_epoch: 2
      learning_rate_schedule: constant
    network_settings: {normalize: yes, hidden_units: 8, num_layers: 3, memory: null}
    reward_signals:
      extrinsic: {gamma: 0.9, strength: 2}
      gail: {gamma: 0.9, strength: 0.01, encoding_size: 4, use_actions: True, demo_path: a.demo}
    behavioral_cloning: {demo_path: ./a.demo, strength: 0.5, steps: 1.0e2}
    max_steps: 5.0e5
    summary_freq: 64
    checkpoint_interval: 200000
"""

SAC = """
behaviors:
  Arm:
    trainer_type: sac
    hyperparameters: {batch_size: 8, steps_per_update: 4, tau: 0.1, init_entcoef: 0.5}
    network_settings: {hidden_units: 8, num_layers: 1}
    max_steps: 32
"""


def translated(text, behavior=None, flags=None, path=Path("trainer.yaml")):
    path.write_text(text, encoding="utf-8")
    values = read_yaml(path)
    assert is_trainer_file(values)
    return TrainerFile(values, path, flags or {}).translate(behavior)


def one(keys):
    return f"behaviors: {{A: {{{keys}}}}}"


def test_ppo_with_gail_and_cloning(here):
    (here / "a.demo").touch()
    assert translated(IMITATION)[0] == {
        "algo": "ppo",
        "steps": 500_000,
        "log_every": 64,
        "keep_every": 200_000,
        "statistics": "running",
        "data": [str(here / "a.demo")],
        "learner": {
            "hidden": [8, 8, 8],
            "activation": "silu",
            "critic_hidden": None,
            "critic_activation": "silu",
            "discount": 0.9,
            "batch_size": 16,
            "rollout_size": 64,
            "time_horizon": 64,
            "ratio": "each",
            "initial_noise": 0.333,
            "final_entropy_weight": None,
            "final_clip": None,
            "learning_rate": 0.0001,
            "anneal": False,
            "epochs": 2,
            "entropy_weight": 0.01,
            "clip": 0.3,
            "gae_lambda": 0.9,
        },
        "rewards": {
            "env": {"weight": 2},
            "gail": {
                "weight": 0.01,
                "inputs": "actions",
                "learning_rate": 0.0003,
                "hidden": [4, 4],
                "activation": "silu",
            },
        },
        "losses": {
            "cloning": {
                "mode": "separate",
                "weight": 0.5,
                "learning_rate": 0.0001,
                "fade_steps": 100,
                "batch_size": 16,
            }
        },
    }


@pytest.mark.parametrize(
    ("trainer", "expected"),
    [
        ("ppo", {"batch_size": 1024, "rollout_size": 10240, "epochs": 3, "anneal": True}),
        ("ppo", {"entropy_weight": 0.005, "clip": 0.2, "gae_lambda": 0.95}),
        ("ppo", {"final_entropy_weight": 1e-5, "final_clip": 0.1, "time_horizon": 64}),
        ("sac", {"batch_size": 128, "buffer_size": 50_000, "warmup_steps": 128, "anneal": False}),
        ("sac", {"target_rate": 0.005, "updates_per_step": 1, "temperature": 1}),
    ],
)
def test_keys_that_are_left_out_have_their_defaults_not_ours(trainer, expected, here):
    settings, _ = translated(one(f"trainer_type: {trainer}"))
    expected = expected | {"hidden": [128, 128], "learning_rate": 0.0003, "discount": 0.99}
    assert {key: settings["learner"][key] for key in expected} == expected
    assert (settings["steps"], settings["statistics"]) == (500_000, "none")


def test_gail_alone_is_pure_imitation_unless_default_settings_bring_the_extrinsic_reward(here):
    text = one("reward_signals: {gail: {demo_path: a.demo, use_vail: on, gamma: 0.8}}")
    settings, _ = translated(text)
    vail = settings["rewards"]["vail"]
    assert (settings["rewards"]["env"], settings["learner"]["discount"]) == ({"weight": 0}, 0.8)
    assert (vail["inputs"], vail["kl_target"], vail["hidden"]) == ("states", 0.25, [128, 128])
    assert translated(text + "\ndefault_settings: {}")[0]["rewards"]["env"] == {"weight": 1}


def test_a_behaviour_is_chosen_and_laid_over_the_default_settings(here):
    text = """
    default_settings: {network_settings: {hidden_units: 32, num_layers: 1}, max_steps: 1000}
    behaviors: {Big: {network_settings: {num_layers: 3}, even_checkpoints: true}, Small: null}
    env_settings: {num_envs: 5, seed: 7}
    """
    settings, _ = translated(text, "Big")
    assert (settings["learner"]["hidden"], settings["learner"]["rollout_size"]) == ([32] * 3, 10240)
    assert [settings[key] for key in ("steps", "keep_every", "envs", "seed")] == [1000, 200, 5, 7]
    assert translated(text, "Small")[0]["learner"]["hidden"] == [32]
    assert translated("default_settings: {max_steps: 9}")[0]["steps"] == 9
    with pytest.raises(InputError, match=r"Big, Small.*--set behavior=Big"):
        translated(text)
    with pytest.raises(InputError, match="Did you mean 'Small'"):
        translated(text, "small")


def test_demonstrations_are_found_from_the_working_folder_or_the_file(here):
    for name in ("demos/a.demo", "demos/a.demo.meta", "demos/old/b.demo", "config/more/c.demo"):
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        (here / name).touch()
    text = one(
        r"reward_signals: {gail: {demo_path: demos}}, behavioral_cloning: {demo_path: more\c.demo}"
    )
    settings, _ = translated(text, path=Path("config/trainer.yaml"))
    assert settings["data"] == [str(here / "demos/a.demo")]
    assert settings["losses"]["cloning"]["data"] == [str(here / "config/more/c.demo")]


def test_memory_curiosity_and_rnd(here):
    text = one(
        "network_settings: {memory: {memory_size: 32, sequence_length: 8}}, reward_signals: "
        "{curiosity: {strength: 0.02, network_settings: {hidden_units: 16}}, rnd: {strength: 0.5}}"
    )
    settings, notes = translated(text)
    assert settings["policy"] == {"memory": "lstm", "memory_size": 16, "sequence_length": 8}
    assert settings["learner"]["layer_norm"] and settings["learner"]["critic_layer_norm"]
    shared = {"activation": "silu"}
    assert settings["rewards"] == {
        "env": {"weight": 0},
        "curiosity": shared
        | {"weight": 0.02, "learning_rate": 3e-4, "hidden": [16, 16], "max_error": 50},
        "rnd": shared | {"weight": 0.5, "learning_rate": 1e-4, "hidden": [128, 128]},
    }
    assert notes == []
    settings, notes = translated(text, flags={"algo": "dqn"})
    assert "policy" not in settings and "memory is left out" in notes[0]


@pytest.mark.parametrize("keys", ["trainer_type: poca", "self_play: {window: 10}"])
def test_teams_are_refused_unless_plain_ppo_is_asked_for(keys, here):
    word = keys.partition(":")[0]
    with pytest.raises(InputError, match=f"{word}.*pass --algo ppo"):
        translated(one(keys))
    settings, notes = translated(one(keys), flags={"algo": "ppo"})
    assert settings["learner"]["rollout_size"] == 10240 and word in notes[0]


@pytest.mark.parametrize(
    ("text", "word"),
    [
        (one("hyperparameters: {shared_critic: true}"), "shared_critic"),
        (one("network_settings: {vis_encode_type: resnet}"), "vis_encode_type"),
        (one("network_settings: {deterministic: true}"), "deterministic"),
        (one("reward_signals: {extrinsic: , rnd: {gamma: 0.5}}"), "one discount"),
        (one("init_path: results/A/checkpoint.pt"), "starts untrained"),
        (one("trainer_type: sac, hyperparameters: {learning_rate_schedule: linear}"), "critics'"),
        (one("") + "\nenvironment_parameters: {mass: 2}", "environment_parameters"),
        (one("") + "\nengine_settings: {time_scale: 20}", "engine_settings.time_scale"),
        (one("") + "\ncheckpoint_settings: {force: true}", "force (use --force)"),
    ],
)
def test_what_is_not_honoured_is_the_only_note(text, word, here):
    (note,) = translated(text)[1]
    assert word in note
    assert translated(one(""))[1] == translated(one("trainer_type: sac"))[1] == []


def test_the_weightiest_note_comes_first(here):
    text = one(
        "hyperparameters: {shared_critic: true}, behavioral_cloning: {demo_path: a, num_epoch: 9}"
    )
    notes = translated(text)[1]
    assert [note.split()[0] for note in notes] == [
        "demo_path",
        "behavioral_cloning",
        "shared_critic",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (one("hyperparameters: {learnig_rate: 1}"), "A.hyperparameters.learnig_rate'.*'learning_r"),
        (one("network_settings: {memory: {memory_sise: 2}}"), "Did you mean 'memory_size'"),
        (one("reward_signals: {gial: {}}"), "Did you mean 'gail'"),
        (one("trainer_type: PPO2"), "cannot be 'PPO2'"),
        (one("trainer_type: sac, hyperparameters: {lambd: 1}"), "hyperparameters.lambd"),
        (one("reward_signals: {gail: {strength: 1}}"), "gail.demo_path' has no default"),
        (one("reward_signals: {curiosity: {strength: 0}}"), "Nothing would reward"),
        (one("max_steps: 0.5"), "max_steps' cannot be 0.5"),
        (one("network_settings: 5"), "is a section"),
        (one("hyperparameters: [1]"), "is a section"),
        (one("") + "\ndefault_settings: {max_step: 1}", "default_settings.max_step'"),
        (one("") + "\nenv_settings: {num_env: 1}", "Did you mean 'num_envs'"),
        ("behaviours: {A: {trainer_type: ppo}}", "Did you mean 'behaviors'"),
        ("behaviors:", "names no behaviour"),
        ("default: {trainer: ppo, batch_size: 64}", "upgrade_config trainer.yaml"),
        (one("trainer: ppo, batch_size: 64"), "upgrade_config"),
    ],
)
def test_a_wrong_file_is_refused_by_name(text, message, here):
    with pytest.raises(InputError, match="trainer.yaml.*" + message):
        translated(text)


MOST = 2**31 - 1


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("keep_checkpoints: 0, checkpoint_interval: 10", {"keep_every": 10}),
        ("keep_checkpoints: -1, even_checkpoints: true", {"keep_every": 500_000}),
        ("max_steps: 5.0e9, summary_freq: 1.0e10", {"steps": MOST, "log_every": MOST}),
        ("max_steps: 1.0e30, checkpoint_interval: 1.0e30", {"steps": MOST, "keep_every": MOST}),
        ("max_steps: 1000.5, time_horizon: 1.0e10", {"steps": 1000}),
        ("reward_signals: {extrinsic: , rnd: {learning_rate: 0, encoding_size: 0}}", {}),
        ("behavioral_cloning: {demo_path: a, num_epoch: 0, samples_per_update: -1}", {}),
        (
            "reward_signals: {extrinsic: {strength: 0}}, behavioral_cloning: {demo_path: a}",
            {"algo": "bc"},
        ),
    ],
)
def test_values_that_ml_agents_takes_are_taken(keys, expected, here):
    settings, notes = translated(one(keys))
    assert settings.items() >= ({"algo": "ppo"} | expected).items()
    assert any("max_steps becomes" in note for note in notes) == (settings.get("steps") == MOST)


def test_a_value_beyond_our_limits_is_left_for_a_flag_to_replace(here):
    settings, _ = translated(one("hyperparameters: {learning_rate: 0}"))
    assert settings["learner"]["learning_rate"] == 0
    with pytest.raises(InputError, match=r"learner\.learning_rate"):
        tutelage.train("trainer.yaml", env="CartPole-v1", out="run", quiet=True)


def test_our_own_files_are_not_taken_for_theirs():
    assert not is_trainer_file({})
    assert not is_trainer_file({"algo": "ppo", "env": {"kwargs": {"trainer": 1}}})
    assert not is_trainer_file({"learner": {"batch_size": 8}, "rewards": {"gail": {}}})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("behaviors:\n\tA: {}", "Line 2 is indented with a tab"),
        ("behaviors:\n\xa0\xa0A: {}", "Line 2 has a no-break space"),
        ("behaviors:\n  A:\n    max_steps:\xa05\n    threaded: no", "Line 3 has a no-break space"),
    ],
)
def test_white_space_that_cannot_be_seen_is_named(text, message, here):
    with pytest.raises(InputError, match=message):
        translated(text)


def test_the_file_gives_way_to_flags(here):
    flags = {"learner.rollout_steps": 4, "data": "mine", "init": "runs/clone"}
    settings, _ = translated(IMITATION, flags=flags)
    assert settings["learner"]["rollout_size"] is None
    assert not {"data", "statistics"} & settings.keys()
    assert not {"hidden", "activation"} & settings["learner"].keys()
    assert translated(IMITATION, flags={"algo": "bc"})[0].keys() == {"algo", "learner", "data"}


@pytest.mark.parametrize("algo", ["gail", "vail", "airl"])
def test_an_adversarial_preset_takes_the_gail_section_and_names_what_it_leaves_out(algo, here):
    (here / "a.demo").touch()
    text = IMITATION.replace("use_actions:", "use_vail: true, learning_rate: 0.02, use_actions:")
    settings, notes = translated(text, flags={"algo": algo})
    expected = {"weight": 1, "learning_rate": 0.02, "hidden": [4, 4], "activation": "silu"}
    expected |= {"kl_target": 0.25, "beta_step": 0.002} if algo == "vail" else {}
    assert settings["rewards"] == {algo: expected | {"inputs": "actions"}}
    assert settings["learner"]["discount"] == 0.9 and "losses" not in settings
    assert "strength of 0.01" in notes[0] and "behavioral_cloning" in notes[-1]
    assert any("use_vail" in note for note in notes) == (algo != "vail")


def test_the_gail_preset_trains_with_the_files_discriminator(here, quick_compiling):
    tutelage.record(env="CartPole-v1", policy=toys.push_towards_the_pole, episodes=1, out="played")
    (here / "trainer.yaml").write_text(IMITATION)
    brief = {"stages": [], "evaluation.every": 0}
    tutelage.train(
        "trainer.yaml", algo="gail", env="CartPole-v1", data="played", steps=8, settings=brief,
        out="run",
    )  # fmt: skip
    stored = read_yaml(here / "run/config.yaml")
    rewards = stored["rewards"]
    assert (rewards["gail"]["hidden"], rewards["gail"]["learning_rate"]) == ([4, 4], 0.0003)
    assert (rewards["env"]["weight"], stored["learner"]["discount"]) == (0, 0.9)


def test_there_is_no_warning_about_staying_alive_once_the_flags_decide_it(here):
    for flags, warned in ({}, True), ({"rewards.gail.absorbing": False}, False):
        _, notes = translated(IMITATION, flags=flags)
        assert any("staying alive" in note for note in notes) == warned


def test_a_trainer_file_trains_from_a_demo(cli, here, quick_compiling):
    tutelage.record(env="CartPole-v1", policy=toys.push_towards_the_pole, episodes=1, out="played")
    tutelage.convert("played", out="a.demo")
    (here / "trainer.yaml").write_text(IMITATION)
    flags = ["--steps", 128, "--set", "evaluation.every=0", "--out", "run", "--json"]
    result = cli("train", "trainer.yaml", "--env", "CartPole-v1", *flags)
    assert (result.json["env_steps"], result.json["updates"]) == (128, 2 * 2 * 4)
    first = toys.log("run")[0]
    assert first["cloning/learning_rate"] == pytest.approx(0.5e-4)
    assert first["gail/reward_mean"] > 0
    assert "staying alive" in result.err
    assert read_yaml(here / "run/config.yaml")["learner"]["hidden"] == [8, 8, 8]


def test_sac_trains_with_either_kind_of_action(cli, here, quick_compiling):
    (here / "trainer.yaml").write_text(SAC)
    command = ["train", "trainer.yaml", "--set", "evaluation.every=0", "--json", "--env"]
    assert cli(*command, "Pendulum-v1").json["updates"] == (32 - 8) / 4
    assert cli(*command, "CartPole-v1").json["updates"] == (32 - 8) / 4

    flags = {"algo": "dqn", "env": "CartPole-v1", "evaluation.every": 0}
    settings, _ = translated(SAC, flags=flags)
    assert tutelage.train(combine(settings, flags), quiet=True).env_steps == 32
