"""Sweeps on real Ray. test_sweep_on_ray.py runs this file in isolation."""

import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest
from isolation import eventually, processes, require_isolation

import tutelage
from tutelage.cluster.connection import connected
from tutelage.config.text import to_yaml
from tutelage.store.checkpoints import Checkpoint

require_isolation()

EXAMPLES = Path(__file__).parent.parent.parent / "examples"
DIAL = {
    "algo": "pg",
    "env": "dials:Dial",
    "steps": 400,
    "envs": 1,
    "learner": {"hidden": [4], "rollout_steps": 4, "batch_size": 4},
    "evaluation": {"every": 100, "episodes": 1},
    "checkpoint_seconds": 0.5,
}
HEAD = """
import sys, ray
from tutelage.cluster.connection import connected
with connected(None, cpus=2):
    print(ray.get_runtime_context().gcs_address, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("sweeps")
    shutil.copy(Path(__file__).with_name("dials.py"), made)
    (made / "unshared").mkdir()
    return made


@pytest.fixture
def here(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder.parent))
    for mark in folder.glob("process-*"):
        mark.unlink()
    yield folder
    assert not (folder / "ray_results").exists()


@pytest.fixture(scope="module")
def address(folder):
    """Of a cluster with two CPUs, which has a folder `unshared` of its own."""
    hiding = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none unshared && exec "$@"', "sh"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*hiding, sys.executable, "-c", HEAD], cwd=folder, **pipes) as head:
        with connected(found := head.stdout.readline().strip()):
            yield found
        head.stdin.close()


def start(*arguments, **keywords):
    command = [sys.executable, "-m", "tutelage", *map(str, arguments)]
    pipes = {"stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, start_new_session=True, **pipes, **keywords)


def saved_steps(run):
    return max((int(path.name[5:]) for path in Path(run).glob("checkpoints/step-*")), default=0)


def statuses(table):
    return {t["run"]: t["status"] for row in table["ranking"] for t in row["trials"]}


def test_a_sweep_is_killed_interrupted_and_finished_with_nothing_done_twice(here, cli, request):
    sweep = {"grid": {"env.kwargs.pay": [1, 2]}, "seeds": 2, "at_once": 1}
    Path("four.yaml").write_text(to_yaml(DIAL | {"sweep": sweep}))
    Path("slow-2").touch()
    first, second = here / "four/variant-1-seed-0", here / "four/variant-2-seed-0"

    with start("sweep", "four.yaml", "--out", "four") as driver:
        eventually(lambda: saved_steps(second) or driver.poll() is not None, 300)
        assert driver.poll() is None, driver.stderr.read()
        driver.kill()
    eventually(lambda: not processes())
    assert len(list(here.glob("process-*"))) == 1  # Both trials had the same.
    done = {path: path.stat().st_mtime_ns for path in first.rglob("*")}
    killed = Checkpoint.find(second)
    kept = (second / "metrics.jsonl").read_bytes()[: killed.record["resume"]["log_bytes"]]

    with start("resume", here / "four", cwd=here / "unshared") as driver:
        eventually(lambda: saved_steps(second) > killed.steps + 8 or driver.poll() is not None, 300)
        os.killpg(driver.pid, signal.SIGHUP)
        said = driver.communicate(timeout=120)[1]
    assert driver.returncode == 130, said
    assert "3 of 4" in said and "tutelage resume" in said
    assert "Traceback" not in said and "fork" not in said
    eventually(lambda: not processes())
    log = (second / "metrics.jsonl").read_bytes()
    assert Checkpoint.find(second).record["resume"]["log_bytes"] == len(log)
    assert log.startswith(kept) and log != kept
    stored = json.loads(Path("four/results.json").read_text())
    assert stored["trials"] == {"finished": 1, "unfinished": 3}
    assert [row["rank"] for row in stored["ranking"]] == [None, None]

    Path("slow-2").unlink()
    joined = f"cluster.address={request.getfixturevalue('address')}"
    result = cli("sweep", "four.yaml", "--out", "four", "--set", joined, "--json")
    assert result.status == 0, result.err
    rows = [(r["rank"], r["settings"], r["mean"], r["interval"]) for r in result.json["ranking"]]
    assert rows == [(1, {"env.kwargs.pay": 2}, 2, [2, 2]), (2, {"env.kwargs.pay": 1}, 1, [1, 1])]
    assert {path: path.stat().st_mtime_ns for path in first.rglob("*")} == done
    assert (second / "metrics.jsonl").read_bytes().startswith(log)
    assert json.loads(Path("four/results.json").read_text())["ranking"] == result.json["ranking"]
    assert tutelage.evaluate(second, episodes=2).return_mean == 2
    assert not list(here.rglob("*.pkl"))


def test_a_poor_variant_is_stopped_and_failures_end_only_their_own_trials(here, address):
    gymnasium.register("OnlyHere-v0", "dials:Dial")
    sweep = {"grid": {"env.kwargs.pay": [5, 1, 13, 9]}, "seeds": [7, 3], "stop_early": True}
    sweep |= {"cpus": 2, "at_once": 1, "stop_after_iterations": 3}
    config = DIAL | {"env": "OnlyHere-v0", "cluster.address": address, "sweep": sweep}
    table = tutelage.sweep(config, out="early")
    rows = [(r["rank"], r["status"], r["mean"], r["steps"]) for r in table["ranking"]]
    assert rows == [
        (1, "finished", 9, 300),
        (2, "finished", 5, 300),
        (None, "stopped", 1, 100),
        (None, "failed", None, None),
    ]
    assert statuses(table)["variant-2-seed-3"] == "skipped"
    assert Checkpoint.find(here / "early/variant-2-seed-7").steps == 100
    assert "ValueError: unlucky" in table["ranking"][3]["trials"][0]["error"]
    assert (
        "dials.py" in json.loads(Path("early/variant-3-seed-7/trial.json").read_text())["traceback"]
    )
    assert [mark.read_text() for mark in here.glob("process-*")] == ["2"]
    assert not list(Path(os.environ["RAY_TMPDIR"]).glob("ray/session_latest/artifacts/*"))


def test_a_trial_gets_its_worker_on_a_full_cluster_and_if_all_fail_so_does_the_sweep(here, address):
    """The worker plays, and the trial's own process is lost in the evaluation that follows."""
    config = DIAL | {"cluster.address": address, "steps": 8, "workers": 1, "sweep.seeds": 1}
    with pytest.raises(tutelage.RunError, match="seed-0 failed: Its process was lost"):
        tutelage.sweep(config | {"env.kwargs.pay": 66}, out="full")
    assert len(list(here.glob("process-*"))) == 2
    assert json.loads(Path("full/results.json").read_text())["trials"] == {"failed": 1}


def test_what_a_cluster_cannot_do_is_refused_and_leaves_nothing(here, address):
    config = DIAL | {"cluster.address": address, "sweep.seeds": 1}
    with pytest.raises(tutelage.InputError, match=r"unshared/a, which is not shared with 127\."):
        tutelage.sweep(config, out="unshared/a")
    with pytest.raises(tutelage.InputError, match=r"each of its 2 workers\. The cluster has 2"):
        tutelage.sweep(config | {"workers": 2}, out="unshared/b")
    assert not list(Path("unshared").iterdir())


def test_the_example_of_a_trainable(here, address, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    assert len(runpy.run_path(str(EXAMPLES / "tune.py"), run_name="__main__")["results"]) == 2
