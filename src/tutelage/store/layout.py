"""The names in a run folder. Whatever else lies there is the user's, and is never touched.

Besides [the usual entries](../runs.md#the-run-folder), a run's folder may hold these:

| Entry | Holds |
|---|---|
| `checkpoints/step-N/` | The checkpoint at step N |
| `checkpoints/stage-1-step-N/` | The last policy of an earlier stage |
| `checkpoints/stage-0-step-N/` | The policy of `--init`, where the verdict needs it |
| `game-policy.onnx` | After training in a Unity game, the last policy as Unity loads it |
| `plant-model.safetensors` | After `--algo model`, the simulator and a copy of the log's columns |
| `unfinished-replacement/` | The new run of `--force`, [until it is whole](#replacing-results) |

An earlier stage has a folder of its own within `tensorboard/`. `config.yaml` also records the
versions of the packages and the device that was used. Its `format` is 2, which is the version of
the whole folder. On Linux, the folder can be renamed while the run trains.
"""

import os
import re
from pathlib import Path

from tutelage.config.settings import CONFIG
from tutelage.plant.model import FILE as PLANT_MODEL
from tutelage.system.files import PARTIAL

METRICS = "metrics.jsonl"

CHECKPOINTS = "checkpoints"
CHECKPOINT = re.compile(r"(?:stage-([0-9]+)-)?step-([0-9]{9,})")
"""Only the checkpoints of a stage before the last have its number."""

EXPERIENCE = "experience"
PART = re.compile(r"(\.unfinished-)?until-([0-9]{9,})([-_][0-9]+)?")

TENSORBOARD = "tensorboard"
EVENTS = "events.out.tfevents."

GAME_MODEL = "game-policy.onnx"
"""The last policy as Unity loads it, in a run that had a game."""

COPY = "given-data"
"""How the copies of Datasets that came from memory are named, so that the run can resume."""


def entries(run: Path) -> list[Path]:
    """All that a run has written in a folder. Of a folder that is a link, only the link counts."""
    named = {CHECKPOINTS: CHECKPOINT, EXPERIENCE: PART}
    files = CONFIG, METRICS, GAME_MODEL, PLANT_MODEL
    found = [run / name for name in files if os.path.lexists(run / name)]
    found += [copy for copy in run.glob(f"{COPY}-*") if re.search(r"-[0-9]+$", copy.name)]
    for name in (CHECKPOINTS, EXPERIENCE, TENSORBOARD):
        if name in named:
            held = (run / name).glob("*")
            ours = [e for e in held if named[name].fullmatch(e.name) or PARTIAL.fullmatch(e.name)]
        else:
            ours = list((run / name).rglob(f"{EVENTS}*"))
        found += [run / name] if ours and (run / name).is_symlink() else ours
    return found


def checkpoints_in(run: Path) -> list[Path]:
    return [entry for entry in (run / CHECKPOINTS).glob("*") if CHECKPOINT.fullmatch(entry.name)]
