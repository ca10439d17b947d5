import subprocess
import sys

import pytest
import toys


def test_the_whole_path_with_json(cli):
    policy = "toys:push_towards_the_pole"
    recorded = cli(
        "record",
        "--env",
        "CartPole-v1",
        "--policy",
        policy,
        "--episodes",
        2,
        "--out",
        "demos",
        "--json",
    )
    assert (recorded.status, recorded.json["steps"]) == (0, 1000)

    facts = cli("inspect", "demos", "--env", "CartPole-v1", "--json").json
    assert [facts[key] for key in ("format", "episodes", "steps", "return_mean", "warnings")] == [
        "tutelage",
        2,
        1000,
        500,
        [],
    ]

    trained = cli(
        *("train", "--algo", "bc", "--data", "demos", "--env", "CartPole-v1"),
        *("--steps", 500, "--out", "run", "--json"),
    )
    assert [trained.json[key] for key in ("run", "updates", "env_steps")] == ["run", 500, 0]
    assert "95% interval" in trained.err
    assert {"seconds", "updates", "env_steps", "eval/return_mean"} <= toys.log("run")[-1].keys()

    resumed = cli("resume", "run", "--steps", 600, "--set", "learner.batch_size=32", "--json").json
    assert resumed["updates"] == 600 and resumed["seconds"] > trained.json["seconds"]

    played = cli("evaluate", "run", "--episodes", 3, "--json").json
    assert played["returns"] == played["lengths"] and played["episodes"] == 3
    assert played["return_interval"][0] <= played["return_mean"] <= played["return_interval"][1]
    assert (
        cli("evaluate", "run", "--data", "demos", "--set", "estimate.updates=0", "--json").json[
            "accuracy"
        ]
        > 0.9
    )

    again = cli(
        "record",
        "--env",
        "CartPole-v1",
        "--policy",
        "run",
        "--episodes",
        3,
        "--seed",
        1000,
        "--out",
        "more",
        "--json",
    )
    assert again.json["returns"] == played["returns"]


def test_the_quickstart_clone_is_near_its_controller(cli):
    returns = cli("quickstart", "--json").json["returns"]
    assert returns["clone"] > returns["controller"] - 30 > -250 > -1000 > returns["random"]


def test_a_misfit_is_a_warning_when_inspecting(cli):
    result = cli(
        "inspect", "toys:constant", "--set", "data.options.value=1.0", "--env", "Pendulum-v1"
    )
    assert result.status == 0
    assert "not logged" in result.out and "does not fit Pendulum-v1" in result.out


def test_code_in_the_working_folder_is_found_and_its_prints_stay_out_of_the_json(cli, here):
    (here / "chatty.py").write_text(
        "import os\ndef act(obs):\n    print('[red]a'); os.write(1, b'b')\n    return 0\n"
    )
    result = cli(
        "record",
        "--env",
        "toys:Counter-v0",
        "--policy",
        "chatty:act",
        "--episodes",
        1,
        "--out",
        "d",
        "--json",
    )
    assert result.json["return_mean"] == 3
    assert result.err.count("[red]a") == 3


@pytest.mark.parametrize(
    "line",
    [
        "train", "train --stpes 5", "train --steps many", "train --set nonsense", "trian",
        "train missing.yaml", "inspect missing.npz", "resume nowhere", "evaluate nowhere",
        "record --env CartPole-v1",
    ],
)  # fmt: skip
def test_wrong_input_gets_one_plain_message_and_status_2(line, cli, here):
    result = cli(*line.split(), "--json")
    assert result.status == 2
    assert result.err == f"Error: {result.json['error']}\n"
    assert not any(here.iterdir())


def test_a_failed_run_has_status_1(cli):
    result = cli(
        "record",
        "--env",
        "toys:Counter-v0",
        "--set",
        "env.kwargs.nan_at=2",
        "--policy",
        "random",
        "--episodes",
        1,
        "--out",
        "d",
    )
    assert result.status == 1
    assert "step 2" in result.err and "Traceback" not in result.err


@pytest.mark.parametrize(
    ("line", "unneeded"),
    [
        ("--help", "numpy"),
        ("inspect toys_free:source", "jax"),
        ("record --env CartPole-v1 --policy random --episodes 1 --out demos", "jax"),
        ("train --algo bc --data toys_free:source --steps 1", "scipy.signal"),
    ],
)
def test_commands_import_only_what_they_need(line, unneeded, here):
    (here / "toys_free.py").write_text(
        "import tutelage\nsource = lambda _: [tutelage.Episode([1.0], [1])]"
    )
    program = f"""import sys, tutelage.cli.main
assert tutelage.cli.main.run({line.split()}) == 0
print({unneeded!r} in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("False\n")
