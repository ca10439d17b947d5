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
    checkpoint: str | int = "last",
    trunk: Any = None,
    trust: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Write a run's policy as one ONNX file, with its normalisation, masks and action units.

    The target "unity" has the inputs and outputs that ML-Agents expects. The file is kept only if
    onnxruntime agrees with Python. Gives its `inputs` and `outputs`, the largest `difference`
    that was found, and any `warnings`.
    """
    if target not in TARGETS:
        raise InputError(f"There is no target '{target}'. {suggest(target, TARGETS)}")
    output = outputs.file_output(as_path(out), [".onnx"], force)
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise missing_extra("Exporting", "onnx and onnxruntime", "export")
    with output:
        from tutelage.exporting.writing import write
        from tutelage.store.checkpoints import Checkpoint
        from tutelage.store.trust import policy_of

        trained = policy_of(Checkpoint.find(as_path(run), checkpoint), trunk, trust)
        return write(trained, output, target)
