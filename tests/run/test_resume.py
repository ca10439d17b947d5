import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import toys

import tutelage
from tutelage import InputError
from tutelage.config.text import read_yaml

pytestmark = pytest.mark.usefixtures("here")


def test_two_halves_equal_the_whole_bit_for_bit():
    data = toys.linear(12)
    whole, halves = tutelage.train(data=data, steps=200), tutelage.train(data=data, steps=100)
    assert not toys.same_arrays(whole, halves)
    tutelage.resume(halves, steps=200)
    assert toys.same_arrays(whole, halves)
    assert not toys.same_arrays(whole, tutelage.train(data=data, steps=200, seed=1))


def test_a_stream_goes_on_from_its_place():
    config = {"data": {"source": "toys:endless", "shuffle_buffer": 500, "turnover": 1}}
    whole, parts = tutelage.train(config, steps=1100), tutelage.train(config, steps=500)
    tutelage.resume(parts, steps=777)
    tutelage.resume(parts, steps=1100)
    assert toys.same_arrays(whole, parts)
    assert toys.arrays(whole)["demonstrations.data.places.0"].tolist() == [60]


def test_the_saved_configuration_repeats_the_run():
    run = tutelage.train(data=toys.linear(), steps=50, seed=3, settings={"learner.hidden": [5]})
    assert toys.same_arrays(run, tutelage.train(run.path / "config.yaml"))


def test_evaluation_does_not_alter_training():
    tutelage.record(env="CartPole-v1", policy="random", episodes=3, out="demos")
    never, often = (
        tutelage.train(
            algo="bc",
            data="demos",
            env="CartPole-v1",
            steps=300,
            settings={"evaluation.every": every},
        )
        for every in (0, 100)
    )
    assert toys.same_arrays(never, often)
    assert never.evaluation is None
    assert [line["updates"] for line in toys.log(often) if "eval/return_mean" in line] == [
        100,
        200,
        300,
    ]


def test_a_run_resumes_from_any_folder_and_after_a_move(here, monkeypatch):
    deep = here / ("x" * max(1, 130 - len(str(here)))) / "my runs é [1]"
    np.savez("log.npz", observations=np.zeros((4, 2)), actions=np.ones((4, 1)))
    named = {"source": "tutelage:FileSource", "options": {"path": "log.npz"}}
    sources = ["log.npz", named, toys.linear()]
    tutelage.train(data=sources, steps=5, out="first")
    shutil.move("first", deep)
    monkeypatch.chdir(deep.parent)
    assert tutelage.resume(deep.name, steps=9).updates == 9
    assert tutelage.resume(deep, steps=12).updates == 12
    assert not any(path.is_symlink() or ":" in path.name for path in deep.rglob("*"))


def test_changed_data_and_changed_networks_are_refused():
    np.savez("log.npz", observations=np.zeros((4, 2)), actions=np.ones((4, 1)))
    run = tutelage.train(data="log.npz", steps=5)
    with pytest.raises(InputError, match=r"cannot change 'learner\.activation'"):
        tutelage.resume(run, steps=9, settings={"learner.activation": "elu"})
    with pytest.raises(InputError, match="5 steps already"):
        tutelage.resume(run, steps=3)
    np.savez("log.npz", observations=np.ones((4, 2)), actions=np.ones((4, 1)))
    with pytest.raises(InputError, match="has changed"):
        tutelage.resume(run, steps=9)
    assert tutelage.resume(run).updates == 5
    assert tutelage.resume(run, steps=9, settings={"data": "log.npz"}).updates == 9


def test_two_processes_cannot_train_in_one_folder():
    run = tutelage.train(data=toys.linear(), steps=1)

    def meanwhile(line):
        with pytest.raises(InputError, match="Another process"):
            tutelage.resume(run, steps=9)
        return True

    assert tutelage.resume(run, steps=5, callback=meanwhile).stopped == "callback"


def test_ctrl_c_saves_and_the_run_goes_on_exactly(here):
    command = [sys.executable, "-m", "tutelage", "train", "--data", "toys:constant", "--out", "run"]
    command += ["--set", "data.options.value=2.0", "--steps", "100000000", "--set", "log_every=100"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as child:
        log = here / "run" / "metrics.jsonl"
        while child.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(0.02)
        child.send_signal(signal.SIGINT)
        errors = child.stderr.read()
    assert child.returncode == 130
    assert "tutelage resume run" in errors and "Traceback" not in errors
    with pytest.raises(ProcessLookupError):
        os.killpg(child.pid, 0)
    total = int(toys.arrays("run")["updates"]) + 150
    assert total > 150
    tutelage.resume("run", steps=total)
    assert toys.same_arrays("run", tutelage.train("run/config.yaml"))
    updates = [line["updates"] for line in toys.log("run")]
    assert updates == sorted(set(updates))


def test_a_kill_while_saving_leaves_the_checkpoint_before(here):
    run = tutelage.train(data=toys.linear(), steps=50, out="run")
    before = tutelage.load(run).act([0.5, 0.1])
    program = """
import os, tutelage, safetensors.numpy
save = safetensors.numpy.save_file
def die(arrays, path):
    save(arrays, path)
    if arrays.get("updates") == 100:
        os._exit(9)
safetensors.numpy.save_file = die
tutelage.resume("run", steps=100)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 9
    assert tutelage.load(run).act([0.5, 0.1]) == before
    tutelage.resume(run)
    assert [line["updates"] for line in toys.log(run)] == list(range(1, 101))
    assert [path.name for path in (run.path / "checkpoints").iterdir()] == ["step-000000100"]


def test_a_live_source_resumes_with_its_buffer_and_its_options_untouched():
    seen = []

    def live(context):
        seen.append(context.options)
        while True:
            yield toys.linear_episode(np.random.default_rng(0), steps=7 * len(seen))

    options = {"pattern": "*.json", "query": "select * from logs.demos"}
    run = tutelage.train(data={"source": live, "options": options, "shuffle_buffer": 30}, steps=5)
    tutelage.resume(run, steps=300, settings={"data": {"source": live, "options": options}})
    assert len(toys.arrays(run)["demonstrations.data.buffer.obs"]) == 35
    assert read_yaml(run.path / "config.yaml")["data"]["sources"][0]["options"] == options
