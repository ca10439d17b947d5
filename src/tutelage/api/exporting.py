"""Shipping a policy."""

import importlib.util
from typing import Any

from tutelage.api.keywords import PathLike
from tutelage.core.errors import InputError, missing_extra, suggest
from tutelage.system import outputs, shortages, stopping
from tutelage.system.files import as_path

TARGETS = ("plain", "unity")


@stopping.heeded()
@shortages.explained()
def export(
    run: PathLike,
    *,
    out: PathLike,
    target: str = "plain",
    stateful: bool | None = None,
    checkpoint: str | int = "last",
    trunk: Any = None,
    trust: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Write a run's policy as one ONNX file, with its normalisation, masks and action units.

    The target "unity" has the inputs and outputs that ML-Agents expects. A `stateful` model takes
    one observation and a state, and gives one action and the next state. That is the default for a
    policy with `execute`, `memory`, `past_actions` or `max_step`, and for Unity also with a window
    or a chunk. The file is kept only if onnxruntime agrees with Python.
    """
    if target not in TARGETS:
        raise InputError(f"There is no target '{target}'. {suggest(target, TARGETS)}")
    if stateful is not None and not isinstance(stateful, bool):
        raise InputError(f"stateful is {stateful!r}. Give True or False, or leave it out.")
    output = outputs.file_output(as_path(out), [".onnx"], force)
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise missing_extra("Exporting", "onnx and onnxruntime", "export")
    with output:
        from tutelage.exporting.writing import write
        from tutelage.store.checkpoints import Checkpoint
        from tutelage.store.trust import policy_of

        trained = policy_of(Checkpoint.find(as_path(run), checkpoint), trunk, trust)
        return write(trained, output, target, stateful)
