import shutil
from pathlib import Path

import numpy as np
import toys

import tutelage

ODOMETER = {
    "algo": "td3",
    "env": {"id": "simulators:Odometer"},
    "learner": {"batch_size": 4, "warmup_steps": 50, "updates_per_step": 0.05, "hidden": [4]},
    "envs": 2,
    "workers": 2,
    "record": True,
    "evaluation": {"every": 0},
}


def bring_simulators(folder):
    shutil.copy(Path(__file__).parent / "cluster" / "simulators.py", folder)


def assert_stored_once(run, steps):
    """In replay and in the recording; and in replay, no row is continued by a stranger."""
    state = toys.arrays(run)
    seen, after, ahead = (
        state[f"replay.{name}"] for name in ("rows.obs", "rows.next_obs", "ahead")
    )
    assert len(np.unique(seen, axis=0)) == len(seen) == steps
    linked = np.flatnonzero(ahead)
    assert len(linked) > steps / 2 and (seen[linked + ahead[linked]] == after[linked]).all()
    episodes = tutelage.read(Path(run) / "experience")
    assert all((np.diff(episode.observations, axis=0) == [0, 1]).all() for episode in episodes)
    recorded = np.concatenate([episode.observations[:-1] for episode in episodes])
    assert len(np.unique(recorded, axis=0)) == len(recorded)
    assert {*map(tuple, recorded)} <= {*map(tuple, seen)}
    return len(recorded)
