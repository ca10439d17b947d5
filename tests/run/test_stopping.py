"""Every way to stop keeps what is finished."""

import os
import signal
import subprocess
import sys
import time
import weakref
from contextlib import suppress
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import toys

import tutelage
from tutelage import InputError, RunError
from tutelage.store import recorder
from tutelage.system import stopping
from tutelage.training import offline

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")


def swallowed():
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def in_a_destructor():
    def interrupt(_):
        raise KeyboardInterrupt

    watch = weakref.ref(set(), interrupt)
    assert watch() is None


WAYS = {
    "ctrl-c": (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
    "sigterm": (lambda: signal.raise_signal(signal.SIGTERM), KeyboardInterrupt),
    "sighup": (lambda: signal.raise_signal(signal.SIGHUP), KeyboardInterrupt),
    "swallowed": (swallowed, KeyboardInterrupt),
    "in a destructor": (in_a_destructor, KeyboardInterrupt),
    "exit": (sys.exit, RunError),
}


class Stops(gymnasium.Wrapper):
    def __init__(self, stop, at_reset=None, at_step=None):
        super().__init__(toys.Counter())
        self.stop, self.at_reset, self.at_step, self.resets = stop, at_reset, at_step, 0

    def reset(self, **keywords):
        self.resets += 1
        if self.resets == self.at_reset:
            self.stop()
        return super().reset(**keywords)

    def step(self, action):
        if len(self.env.received) + 1 == self.at_step:
            self.stop()
        return super().step(action)


def lengths(path):
    return [len(episode) for episode in tutelage.read(path)]


@pytest.mark.parametrize("way", WAYS)
def test_a_recording_keeps_every_finished_episode(way, capsys):
    stop, error = WAYS[way]
    with pytest.raises(error):
        tutelage.record(env=lambda: Stops(stop, at_reset=5), policy="random", episodes=9, out="a")
    assert lengths("a") == [3] * 4
    assert "Kept 4 finished episodes in a." in capsys.readouterr().err


def test_a_stopped_recording_lies_beside_the_one_that_it_was_to_replace():
    given = {"policy": "random", "out": "a", "force": True}
    tutelage.record(env=toys.Counter, episodes=5, **given)
    for resets in (2, 3):
        with pytest.raises(RunError):
            tutelage.record(env=lambda n=resets: Stops(sys.exit, n), episodes=9, **given)
    assert len(lengths("a")) == 5
    tutelage.record(env=toys.Counter, episodes=3, **given)
    assert {path.name: len(lengths(path)) for path in Path().iterdir()} == {
        "a": 3,
        "a.partial": 1,
        "a.partial-2": 2,
    }


def test_long_unfinished_play_is_kept_as_a_truncated_episode(monkeypatch):
    monkeypatch.setattr(recorder, "WORTH_SECONDS", 0)
    with pytest.raises(RunError):
        tutelage.record(
            env=lambda: Stops(sys.exit, at_step=6), policy="random", episodes=9, out="a"
        )
    assert [(len(e), e.terminated, e.truncated) for e in tutelage.read("a")] == [
        (3, True, False),
        (2, False, True),
    ]


def test_a_recording_opens_after_a_kill_while_the_environment_waits():
    """Its second episode is saved in pieces of one step."""
    program = """
import threading, toys, tutelage
from tutelage.store import recorder
recorder.WORTH_SECONDS, recorder.PIECE_STEPS = 0, 1
class Waits(toys.Counter):
    def step(self, action):
        if len(self.received) == 5:
            threading.Event().wait()
        return super().step(action)
tutelage.record(env=Waits, policy="random", episodes=9, out="a")
"""
    with subprocess.Popen([sys.executable, "-c", program]) as child:
        while child.poll() is None:
            with suppress(InputError):
                if tutelage.read("a").steps == 5:
                    child.kill()
            time.sleep(0.05)
    assert child.returncode == -signal.SIGKILL
    assert [e.observations.ravel().tolist() for e in tutelage.read("a")] == [
        [0, 1, 2, 3],
        [0, 1],
        [1, 2],
    ]
    tutelage.record(env=toys.Counter, policy="random", episodes=1, out="a", force=True)
    assert os.listdir("a") == ["part-00000.parquet"]  # noqa: PTH208


@pytest.mark.parametrize("way", list(WAYS)[:-1])
def test_a_stopped_conversion_replaces_nothing(way):
    def source(context):
        yield from toys.linear()
        WAYS[way][0]()

    tutelage.convert(toys.linear(2), out="a", format="minari")
    with pytest.raises(KeyboardInterrupt):
        tutelage.convert(source, out="a", format="minari", force=True)
    assert (os.listdir(), len(tutelage.read("a"))) == (["a"], 2)  # noqa: PTH208


@pytest.mark.parametrize("way", WAYS)
def test_a_run_is_saved_with_its_experience(way):
    stop, error = WAYS[way]
    config = toys.small("pg") | {"envs": 1, "record": True, "log_every": 1, "out": "run"}
    with pytest.raises(error):
        tutelage.train(config, env=lambda: Stops(stop, at_step=8))
    steps = int(toys.arrays("run")["env_steps"])
    assert steps == tutelage.read("run/experience").steps == 7 + (way != "exit")
    tutelage.resume("run", settings={"env": toys.Counter})
    assert [line["env_steps"] for line in toys.log("run")] == list(range(1, 17))


def timeless(run):
    lines = [{k: v for k, v in line.items() if k != "seconds"} for line in toys.log(run)]
    return sorted(lines, key=lambda line: (line["updates"], len(line)))


@pytest.mark.parametrize(
    ("during", "call"), [("training", 2), ("training", 6), ("evaluation", 1), ("evaluation", 2)]
)
@pytest.mark.parametrize("workers", [0, 1])
def test_a_stop_loses_no_line_of_the_log(during, call, workers, monkeypatch):
    data = tutelage.Dataset.from_arrays(np.arange(4.0)[:, None], [0, 1, 0, 1])
    config = {"algo": "bc", "data": data, "env": "toys:Counter-v0", "steps": 6, "log_every": 1}
    config["evaluation"] = {"every": 3, "workers": workers, "episodes": 2}
    whole = tutelage.train(config)
    owner, name = offline.OfflineDriver, "advance"
    if during == "evaluation":
        owner, name = tutelage.training.evaluations.Evaluations, "start"
    original, calls = getattr(owner, name), []

    def stopping_after(*arguments):
        calls.append(original(*arguments))
        if len(calls) == call:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(owner, name, stopping_after)
    with pytest.raises(KeyboardInterrupt):
        tutelage.train(config, out="parts")
    assert timeless("parts")[-1]["updates"] == toys.arrays("parts")["updates"]
    assert tutelage.resume("parts").evaluation == whole.evaluation
    assert timeless("parts") == timeless(whole)


def test_a_run_that_is_stopped_while_it_reads_can_be_resumed(here):
    Path("slow.py").write_text(
        "import os, signal, toys\n"
        "def source(context):\n"
        "    if not os.path.exists('go'):\n"
        "        signal.raise_signal(signal.SIGKILL)\n"
        "    return toys.linear()\n"
    )
    Path("plan.yaml").write_text("data: slow:source\nstages: [{algo: bc, steps: 4}]")
    command = [sys.executable, "-m", "tutelage", "train", "plan.yaml", "--out", "run"]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    with pytest.raises(InputError, match="tutelage resume run"):
        tutelage.load("run")
    Path("go").touch()
    assert tutelage.resume("run").updates == 4
    assert toys.same_arrays("run", tutelage.train("plan.yaml"))


@pytest.mark.parametrize(("second", "forced"), [("SIGINT", True), ("SIGHUP", False)])
def test_only_a_second_ctrl_c_breaks_into_saving(second, forced, monkeypatch):
    monkeypatch.setattr(stopping, "ECHO_SECONDS", 0)
    saved = False
    with pytest.raises(KeyboardInterrupt), stopping.heeded(), stopping.held():
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(getattr(signal, second))
        saved = True
    assert saved != forced


def test_a_run_under_nohup_goes_on_and_handlers_are_put_back():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    before = signal.getsignal(signal.SIGTERM)
    run = tutelage.train(
        data=toys.linear(), steps=3, callback=lambda _: signal.raise_signal(signal.SIGHUP)
    )
    assert (run.updates, signal.getsignal(signal.SIGTERM)) == (3, before)


def test_a_process_that_an_environment_forks_still_dies_of_sigterm():
    program = """
import multiprocessing, signal
from tutelage.system import stopping
with stopping.heeded(), stopping.held():
    child = multiprocessing.get_context("fork").Process(target=signal.raise_signal, args=[15])
    child.start()
    child.join()
print(child.exitcode)
"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) == -signal.SIGTERM
