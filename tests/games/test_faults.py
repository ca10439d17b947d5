"""A game that cannot be played gets one message. The `game` fixture sees that none is left."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from isolation import eventually
from stand_ins import BRISK

import tutelage
from tutelage import InputError, RunError

PROBE = {"name": "Probe", "branches": [3], "agents": 2}


def refusal(cli, *arguments):
    result = cli("train", "--out", "run", *arguments)
    assert result.status == 2 and not Path("run").exists()
    *_, error = result.err.splitlines()
    assert result.err.count("Error") == 1 and error.startswith("Error: ")
    return error


def test_a_build_that_cannot_start(game, cli):
    assert "there is no build at" in refusal(cli, "--env", "unity://Nothing")
    assert "names no game" in refusal(cli, "--env", "unity://")
    build = game(PROBE)
    build.program.chmod(0o644)
    assert "chmod +x" in refusal(cli, "--env", build.env)
    build.program.chmod(0o755)
    build.program.write_bytes(b"MZ")
    assert "Build it for this system" in refusal(cli, "--env", build.env)
    build.program.write_text("#!/bin/sh\necho No display >&2; exit 7")
    said = refusal(cli, "--env", build.env)
    assert 'exited with status 7 before it connected. Its log ends: "No display"' in said
    build.program.write_text("#!/bin/sh\nsleep 1000")
    said = refusal(cli, "--env", build.env, "--set", "env.game.timeout=1")
    assert "did not connect within 1 s" in said


def test_a_port_in_use_and_nobody_pressing_play(cli):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        flags = "--env", "unity://editor", "--set", f"env.game.port={taken.getsockname()[1]}"
        assert "Stop the other trainer" in refusal(cli, *flags)
    assert "nobody pressed Play within 1 s" in refusal(cli, *flags, "--set", "env.game.timeout=1")
    assert "single copy" in refusal(cli, *flags, "--set", "envs=2")


def test_another_version_of_the_protocol(game, cli):
    said = refusal(cli, "--env", game(PROBE, version="2.0.0").env)
    assert "version 2.0.0" in said and "speaks 1.5.0" in said


def test_a_demo_of_another_game(game, cli):
    game(PROBE | {"floats": 9}, name="Other").record("a.demo", episodes=2)
    result = cli("train", "--env", game(PROBE).env, "--data", "a.demo", "--out", "run")
    assert result.status == 2 and "a.demo does not fit unity://" in result.err
    assert not Path("run").exists()


def test_a_strangers_run_starts_no_program_and_passes_no_arguments(game, quick_compiling):
    build = game(PROBE)
    run = tutelage.train(BRISK | {"env.game.arguments": ["-x"]}, env=build.env, steps=8)
    config = run.path / "config.yaml"
    config.write_text(config.read_text().replace("seed: 0", "seed: 1"))
    build.change()
    for attempt in (tutelage.evaluate, tutelage.resume):
        with pytest.raises(InputError, match=r"env\.id names the code unity://"):
            attempt(run)
    with pytest.raises(InputError, match=r"env\.game\.arguments"):
        tutelage.evaluate(run, env=build.env)
    assert not build.events("started")


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("crash", r"exited with status 134\. Its log ends: .*told to crash"),
        ("hang", "sent nothing for 5 s"),
        ("stop", "it was stopped"),
    ],
)
def test_a_game_that_fails_leaves_a_run_that_goes_on(kind, said, game, quick_compiling):
    build = game(PROBE, fault={"kind": kind, "at": 150})
    with pytest.raises(RunError, match=said + r".*tutelage resume run$"):
        tutelage.train(BRISK | {"env.game.timeout": 5}, env=build.env, steps=400, out="run")
    assert not build.running() and Path("run/game-policy.onnx").is_file()
    build.change(fault={})
    assert tutelage.resume("run").env_steps == 400
    assert build.events("greeted")[0]["seed"] > 200


def test_a_crash_saves_every_behaviour(game, quick_compiling, capfd):
    build = game(PROBE, PROBE | {"name": "Twin"}, fault={"kind": "crash", "at": 150})
    with pytest.raises(RunError, match="status 134"):
        tutelage.train(BRISK, env=build.env, steps=400, out="out")
    assert "all the behaviours: tutelage resume out" in capfd.readouterr().err
    build.change(fault={})
    assert [run.env_steps for run in tutelage.resume("out")] == [400, 400]


@pytest.mark.parametrize(
    ("number", "behaviors"), [(signal.SIGINT, 1), (signal.SIGINT, 2), (signal.SIGKILL, 1)]
)
def test_a_game_ends_with_the_command_even_if_it_hangs(number, behaviors, game):
    build = game(*[PROBE | {"name": name} for name in "AB"[:behaviors]])
    build.change(fault={"kind": "hang", "at": 100})
    command = [sys.executable, "-m", "tutelage", "train", "--env", build.env, "--out", "run"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: len(build.events("episode")) >= 18 * behaviors)
        process.send_signal(number)
        said = process.communicate(timeout=50)[1]
    eventually(lambda: not build.running())
    if number == signal.SIGINT:
        assert process.returncode == 130 and "tutelage resume run" in said
        assert len(list(Path("run").rglob("game-policy.onnx"))) == behaviors


def test_without_grpc_the_extra_is_named(game, monkeypatch):
    monkeypatch.setitem(sys.modules, "grpc", None)
    with pytest.raises(InputError, match=r'pip install "\.\[unity\]"'):
        tutelage.evaluate("random", env=game(PROBE).env)
