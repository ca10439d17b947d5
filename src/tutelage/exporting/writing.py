"""Drafting the graph, checking it, and only then writing the file."""

import importlib.metadata
import json
from pathlib import Path
from typing import Any

from tutelage.core import fields, outputs, spaces
from tutelage.exporting import graph, parity, plain, probes, unity
from tutelage.nets.trained import Trained


def write(trained: Trained, out: Path, target: str) -> dict[str, Any]:
    blueprint, draft = trained.blueprint, (unity if target == "unity" else plain).draft(trained)
    metadata = {
        "observation_space": spaces.to_json(blueprint.observations.space),
        "action_space": spaces.to_json(blueprint.actions.space),
        "action_labels": blueprint.action_labels,
        "form": fields.dump(blueprint.form),
        **draft.metadata,
    }
    model = draft.graph.model({key: json.dumps(value) for key, value in metadata.items()})
    model.producer_version = importlib.metadata.version("tutelage")
    difference, warnings = parity.check(trained, draft, model), list(draft.warnings)
    if difference > parity.TOLERANCE:
        warnings.append(
            f"These actions are too large for float32 to hold them to {parity.TOLERANCE:g}. "
            "They agree to that share of their size."
        )
    with outputs.written(out) as file:
        size = file.write(model.SerializeToString())
    return {
        "out": str(out),
        "target": target,
        "opset": graph.OPSET,
        "bytes": size,
        "inputs": graph.ports(model.graph.input),
        "outputs": graph.ports(model.graph.output),
        "checked": probes.ROWS,
        "difference": difference,
        "warnings": warnings,
    }
