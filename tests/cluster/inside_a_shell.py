"""The command line, which starts a Ray of its own."""

import json
import os
import re
import signal
import subprocess
import sys

from isolation import TRACED, assert_only_loopback, eventually, processes, require_isolation
from on_workers import ODOMETER, assert_stored_once, bring_simulators

require_isolation()
TUTELAGE = [sys.executable, "-m", "tutelage"]


def steps_logged(here):
    log = here / "run" / "metrics.jsonl"
    return (
        max(map(int, re.findall(r'"env_steps": (\d+),', log.read_text())), default=0)
        if log.exists()
        else 0
    )


def test_a_run_that_is_interrupted_and_then_killed_resumes_and_leaves_nothing(here):
    bring_simulators(here)
    env = {"id": "simulators:Odometer", "kwargs": {"helper": True, "pause": 0.005}}
    config = ODOMETER | {"env": env, "steps": 10**5, "log_every": 50, "checkpoint_seconds": 0.5}
    (here / "config.yaml").write_text(json.dumps(config))
    for command, sent, status in (
        (["train", "config.yaml", "--out", "run"], signal.SIGINT, 130),
        (["resume", "run"], signal.SIGKILL, -9),
    ):
        goal = steps_logged(here) + 400
        driver = subprocess.Popen([*TUTELAGE, *command], start_new_session=True)
        eventually(lambda goal=goal: steps_logged(here) > goal)
        (os.killpg if sent == signal.SIGINT else os.kill)(driver.pid, sent)  # As a terminal does.
        assert driver.wait(60) == status
        eventually(lambda: not processes(), 60)

    total = steps_logged(here) + 200
    last = [*TRACED, *TUTELAGE, "resume", "run", "--steps", str(total), "--json"]
    done = subprocess.run(last, capture_output=True, text=True, check=True, timeout=120)
    assert json.loads(done.stdout)["env_steps"] == total and "fork" not in done.stderr
    assert assert_stored_once(here / "run", total) > total / 2
    assert not processes()

    assert_only_loopback(here / "trace")
