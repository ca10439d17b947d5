"""Builds of the stand-in game in tests/games/stand_in, and what they have seen."""

import json
import os
import shlex
import socket
import subprocess
import threading
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
GAME = ROOT / "tests" / "games" / "stand_in" / "game.py"
PYTHON = ROOT / ".venv-game" / "bin" / "python"


class StandIn:
    """A program `NAME.x86_64` in the working folder. Its scene may be changed between starts."""

    def __init__(self, *behaviors, name="Game", python=PYTHON, **scene):
        self.program, self._log = Path(f"{name}.x86_64").absolute(), Path(f"{name}.log").absolute()
        self._scene_file, self.env = Path(f"{name}.json").absolute(), f"unity://{name}"
        self._scene = {"behaviors": behaviors, "log": str(self._log)}
        self.change(**scene)
        command = shlex.join(map(str, [python, GAME, self._scene_file]))
        self.program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.program.chmod(0o755)

    def change(self, **scene):
        self._scene |= scene
        self._scene_file.write_text(json.dumps(self._scene))
        self._log.write_text("")

    def record(self, path, episodes=20):
        subprocess.run([self.program, "--record", path, "--episodes", str(episodes)], check=True)
        self.change()

    def events(self, kind):
        lines = map(json.loads, self._log.read_text().splitlines())
        return [line for line in lines if line["event"] == kind]

    def running(self):
        """The ids of the copies that were started and are still there."""

        def is_alive(pid):
            try:
                os.kill(pid, 0)
            except ProcessLookupError:
                return False
            return True

        return list(filter(is_alive, (event["pid"] for event in self.events("started"))))

    def editor(self, port):
        """Press Play as soon as the port is listened on. Gives the thread that plays."""

        def play():
            deadline = time.monotonic() + 60
            while time.monotonic() < deadline:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            subprocess.run([self.program, "--mlagents-port", str(port)], check=False)

        (thread := threading.Thread(target=play)).start()
        return thread


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def follow_the_sign(obs):
    """For a Probe with one branch of three choices."""
    return 2 * int(obs[0] > 0)


BRISK = {
    "algo": "ppo",
    "learner": {"rollout_size": 64, "batch_size": 32, "learning_rate": 0.01, "hidden": [16]},
}
