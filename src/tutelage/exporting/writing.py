"""Drafting the graph, checking it, and only then writing the file."""

import importlib.metadata
import json
from typing import Any

from tutelage.core import fields, spaces
from tutelage.exporting import graph, parity, plain, probes, unity
from tutelage.nets.trained import Trained
from tutelage.system.outputs import Output


def write(trained: Trained, output: Output, target: str) -> dict[str, Any]:
    blueprint, draft = trained.blueprint, (unity if target == "unity" else plain).draft(trained)
    metadata = {
        "observation_space": spaces.to_json(blueprint.observations.space),
        "action_space": spaces.to_json(blueprint.actions.space),
        "action_labels": blueprint.action_labels,
        "columns": dict(blueprint.columns),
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
    with output.written() as file:
        size = file.write(model.SerializeToString())
    return {
        "out": str(output.path),
        "target": target,
        "opset": graph.OPSET,
        "bytes": size,
        "inputs": graph.ports(model.graph.input),
        "outputs": graph.ports(model.graph.output),
        "checked": probes.ROWS,
        "difference": difference,
        "warnings": warnings,
    }
