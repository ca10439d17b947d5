"""Shipping a policy."""

import importlib.util
from typing import Any

from tutelage.api.keywords import PathLike
from tutelage.core import outputs
from tutelage.core.errors import InputError, missing_extra, suggest
from tutelage.core.files import as_path

TARGETS = ("plain", "unity")


def export(
    run: PathLike,
    *,
    out: PathLike,
    target: str = "plain",
    checkpoint: str | int = "last",
    trunk: Any = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write a run's policy as one ONNX file, with its normalisation, masks and action units.

    The target "unity" has the inputs and outputs that ML-Agents expects. The file is kept only if
    onnxruntime agrees with Python. Gives its `inputs` and `outputs`, the largest `difference`
    that was found, and any `warnings`.
    """
    if target not in TARGETS:
        raise InputError(f"There is no target '{target}'. {suggest(target, TARGETS)}")
    outputs.check_free(file := as_path(out), [".onnx"], force, "--out")
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise missing_extra("Exporting", "onnx and onnxruntime", "export")

    from tutelage.exporting.writing import write
    from tutelage.run.checkpoints import Checkpoint

    return write(Checkpoint.find(as_path(run), checkpoint).policy(trunk), file, target)
