"""Each writing command is killed at every change that it makes. The old output or the new one is
then whole, and the same command succeeds and leaves nothing else behind."""

import json
import random
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import kills
import numpy as np
import onnx
import pytest
import toys

import tutelage
from tutelage.config.text import read_yaml, to_yaml
from tutelage.data.formats.own import parquet_writer
from tutelage.store import recorder
from tutelage.system import swap

pytestmark = pytest.mark.usefixtures("quick_compiling")


@pytest.fixture
def killing(cli, here):
    """`whole` is given True where an old output stood, and asserts what a kill must leave."""

    def run(line):
        result = cli(*shlex.split(line))
        assert result.status == 0, result.err

    def check(line, whole, old=None, real_kills=0, kept=()):
        if old is not None:
            run(old)
        line, start = line + " --force" * bool(old), kills.contents(here)
        changes, states = kills.states_left_by(lambda: run(line), here)
        clean = set(kills.contents(here))
        assert changes > 4 and len(states) > 2
        for number in random.Random(line).sample(range(2, 9), real_kills):
            kills.restore(here, start)
            command = [sys.executable, kills.__file__, str(number), *shlex.split(line)]
            assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
            states.append(kills.contents(here))
        for state in states:
            kills.restore(here, state)
            finished = whole(old is not None)
            kills.restore(here, state)
            run(line + " --force" * bool(finished))
            assert {name for name in kills.contents(here) if not name.startswith(kept)} == clean

    check.run = run
    return check


def lengths(path):
    return [len(episode) for episode in tutelage.read(path)]


def episodes(*steps):
    rng = np.random.default_rng(0)
    return tutelage.Dataset(toys.linear_episode(rng, count) for count in steps)


FORMATS = {
    "tutelage": "out",
    "minari": "out",
    "rllib_json": "out.json",
    "unity_demo": "out.demo",
    "d4rl_npz": "out.npz",
    "csv": "out.csv",
}


@pytest.mark.parametrize("replacing", [False, True])
@pytest.mark.parametrize("format", [*FORMATS, "minari, where folders cannot trade places"])
def test_convert(format, replacing, killing, monkeypatch):
    format, _, plain_disk = format.partition(",")
    if plain_disk:
        monkeypatch.setattr(swap, "_exchanged", lambda *_: False)
    tutelage.convert(episodes(4, 5, 6), out="old")
    tutelage.convert(episodes(7, 8), out="new")
    monkeypatch.setattr(parquet_writer, "SHARD_BYTES", 1)
    out = FORMATS[format]

    def whole(replacing):
        if not (replacing or Path(out).exists()):
            return False
        if format == "minari" and not plain_disk:  # Minari itself finishes no swap.
            assert json.loads(Path("out/data/metadata.json").read_text())["total_steps"] == 15
        assert lengths(out) in ([7, 8], [4, 5, 6] if replacing else None)
        return True

    line = f"--format {format} --out {out}"
    old = f"convert old {line}" if replacing else None
    killing(f"convert new {line}", whole, old, real_kills=int(replacing))


def test_convert_into_an_empty_folder(killing, monkeypatch):
    tutelage.convert(episodes(7, 8), out="new")
    monkeypatch.setattr(parquet_writer, "SHARD_BYTES", 1)
    Path("out").mkdir()

    def whole(_):
        begun = any(Path("out").glob("*.parquet")) or Path("out", swap.INCOMING).exists()
        assert not begun or lengths("out") == [7, 8]
        return begun

    killing("convert new --out out", whole)


@pytest.mark.parametrize("replacing", [False, True])
def test_record(replacing, killing, monkeypatch):
    """It saves at every step, each episode has a shard, and unfinished ones are kept too."""
    monkeypatch.setattr(recorder, "SAVE_SECONDS", 1000)
    monkeypatch.setattr(recorder, "WORTH_SECONDS", 0)
    monkeypatch.setattr(parquet_writer, "SHARD_BYTES", 1)
    add = recorder.Recorder.add
    monkeypatch.setattr(recorder.Recorder, "add", lambda self, t: (add(self, t), self._save()))
    line = "record --env toys:Counter-v0 --policy random --out out --episodes"
    so_far = [[3] * (steps // 3) + [steps % 3] * bool(steps % 3) for steps in range(1, 7)]

    def whole(replacing):
        if replacing:
            assert lengths("out") in ([3] * 4, [3] * 2)
        growing = Path("out.partial" if replacing else "out")
        assert not any(growing.glob("*.parquet")) or lengths(growing) in so_far
        return Path("out").exists()

    old = f"{line} 4" if replacing else None
    killing(f"{line} 2", whole, old, real_kills=1, kept=("out.partial",))


def steps_of(log):
    return [line["env_steps"] or line["updates"] for line in toys.log(log)]


@pytest.mark.parametrize("replacing", [False, True])
def test_train(replacing, killing):
    tutelage.convert(toys.linear(), out="demos")
    line = "train --algo bc --data demos --set learner.hidden=[4] --steps"
    killing.run(f"{line} 2 --out expected")

    def whole(replacing):
        if not Path("out").exists():
            return False
        begun = any(Path("out").glob("checkpoints/step-*")) or replacing
        if begun:
            tutelage.load("out")
        if replacing and read_yaml(Path("out/config.yaml"))["steps"] == 3:
            assert (steps_of("out"), toys.arrays("out")["updates"]) == ([1, 2, 3], 3)
            if not Path("out/unfinished-replacement/config.yaml").exists():
                return True
            tutelage.resume("out/unfinished-replacement", quiet=True)
        elif replacing:
            assert toys.same_arrays("out", "expected")
        else:
            tutelage.resume("out", quiet=True)
        assert toys.same_arrays("out", "expected") and steps_of("out") == [1, 2]
        return begun

    old = f"{line} 3 --out out" if replacing else None
    killing(f"{line} 2 --out out", whole, old, real_kills=1)


def test_experience_holds_each_step_once_after_a_resume(here):
    """Its checkpoints fall inside episodes."""
    config = toys.small("pg") | {"env": "toys:Counter-v0", "envs": 1, "steps": 5, "record": True}
    config |= {"log_every": 4, "checkpoint_seconds": 1e-9, "out": "out"}
    config["learner"]["rollout_steps"] = 100
    _, states = kills.states_left_by(lambda: tutelage.train(config, quiet=True), here)
    states = [state for state in states if "out/experience" in state]
    for state in random.Random(0).sample(states, 12):
        kills.restore(here, state)
        tutelage.resume("out", quiet=True)
        assert tutelage.read("out/experience").steps == 5


@pytest.mark.parametrize("replacing", [False, True])
def test_export(replacing, killing):
    tutelage.train(data=toys.linear(), steps=1, out="run")

    def whole(replacing):
        if replacing or Path("out.onnx").exists():
            onnx.checker.check_model("out.onnx")
        return Path("out.onnx").exists()

    old = "export run --out out.onnx --target unity" if replacing else None
    killing("export run --out out.onnx", whole, old)


@pytest.mark.parametrize("replacing", [False, True])
def test_report(replacing, killing):
    tutelage.convert(episodes(4, 5), out="demos")

    def whole(replacing):
        if replacing or Path("out.html").exists():
            assert Path("out.html").read_text(encoding="utf-8").endswith("</html>\n")
        return Path("out.html").exists()

    line = "report demos --out out.html"
    killing(line, whole, line if replacing else None)


@pytest.fixture
def trials_in_this_process(monkeypatch, no_ray):
    """Ray only decides where and when a trial runs. All that is written is ours."""
    from tutelage.sweeps import launch, tuning
    from tutelage.sweeps.trial import SweepTrial
    from tutelage.sweeps.trial_thread import TrialThread

    def connect(launch, _):
        launch._needs = dict.fromkeys(launch._settings)

    def tune_trials(folder, parcel, needs, *_):
        for trial in needs:
            actor = SimpleNamespace(_job=parcel, config={"trial": trial})
            thread = TrialThread(lambda thread, actor=actor: SweepTrial._work(actor, thread))
            while "done" not in thread.next():
                pass

    monkeypatch.setattr(launch.Launch, "connect", connect)
    monkeypatch.setattr(tuning, "tune_trials", tune_trials)


@pytest.mark.usefixtures("trials_in_this_process")
@pytest.mark.parametrize("replacing", [False, True])
def test_sweep(replacing, killing):
    tutelage.convert(toys.linear(10, steps=3), out="demos")
    config = {"algo": "bc", "data": "demos", "steps": 1, "learner": {"hidden": [4]}}
    Path("plan.yaml").write_text(to_yaml(config | {"sweep": {"seeds": 1}}))

    def whole(replacing):
        if replacing or Path("out").exists():
            result = tutelage.resume("out", quiet=True)
            ((trial,),) = [row["trials"] for row in result["ranking"]]
            assert result["trials"] == {"finished": 1}
            assert steps_of(Path("out", trial["run"])) == [1]
        return False

    line = "sweep plan.yaml --out out"
    killing(line, whole, f"{line} --set seed=7" if replacing else None)
