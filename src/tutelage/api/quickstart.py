"""A first run that needs no file: record a scripted controller, clone it, and compare."""

from typing import Any

import numpy as np
from jaxtyping import Float

from tutelage.api.evaluating import evaluate
from tutelage.api.keywords import PathLike
from tutelage.api.recording import record
from tutelage.api.training import train
from tutelage.system import files, outputs, shortages, stopping
from tutelage.system.display import Display
from tutelage.system.outputs import PLAIN_FOLDER

ENV = "Pendulum-v1"
EPISODES = 40


def swing_up(observation: Float[np.ndarray, " 3"]) -> Float[np.ndarray, " 1"]:
    """Pump in the energy that the pendulum needs to stand, then hold it there."""
    cos, sin, speed = observation
    if cos > 0.85:
        torque = -10 * np.arctan2(sin, cos) - 2 * speed
    else:
        missing_energy = 15 * (1 - cos) - speed**2 / 2
        torque = missing_energy * speed
    return np.array([torque]).clip(-2, 2)


@stopping.heeded()
@shortages.explained()
def quickstart(
    out: PathLike | None = None, *, force: bool = False, quiet: bool = False
) -> dict[str, Any]:
    """Record a scripted controller, clone it, and evaluate both on the same new episodes."""
    display = Display(quiet)
    with (
        outputs.first_free(outputs.in_runs("quickstart"), PLAIN_FOLDER)
        if out is None
        else outputs.Output(files.as_path(out), PLAIN_FOLDER, force)
    ) as output:
        demos, run = output.path / "demos", output.path / "run"
        display.note(f"Recording {EPISODES} episodes of a scripted controller in {ENV}.")
        record(env=ENV, policy=swing_up, episodes=EPISODES, out=demos, force=force, quiet=quiet)
        display.note("Cloning it, as `tutelage train --algo bc --data DEMOS --env ID` does.")
        train(algo="bc", data=demos, env=ENV, out=run, force=force, quiet=quiet)
    display.note("Evaluating the controller, its clone and a random policy from the same starts.")
    policies = {"controller": swing_up, "clone": run, "random": "random"}
    returns = {name: evaluate(policy, env=ENV).return_mean for name, policy in policies.items()}
    return {"demos": str(demos), "run": str(run), "returns": returns}
