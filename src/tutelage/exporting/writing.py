"""Drafting the graph, checking it, and only then writing the file.

Each value of the model's metadata is JSON.

- `observation_space` and `action_space` describe the spaces, and `form` holds the `policy.*`
  settings.
- `inputs` and `outputs` hold the names of the observation's and the action's parts, nested as the
  spaces are. A model for Unity has only `inputs`.
- Where the recordings gave them, `action_labels` has the names of the choices, `columns` those of
  the joints, and `frame_rate` the steps in a second.
- A stateful model has `state_size`. Unless it is for Unity, it also has the names `state_input`,
  `state_output` and `previous_action_inputs`, and for a flow `noise_input`.
"""

import importlib.metadata
import json
from typing import Any

from tutelage.core import fields, spaces
from tutelage.exporting import (
    forms,
    graph,
    parity,
    parity_stateful,
    plain,
    plain_stateful,
    probes,
    unity,
)
from tutelage.nets.trained import Trained
from tutelage.system.outputs import Output


def write(
    trained: Trained, output: Output, target: str, stateful: bool | None = None
) -> dict[str, Any]:
    content, facts = checked_model(trained, target, stateful)
    with output.written() as file:
        file.write(content)
    return {"out": str(output.path), **facts}


def checked_model(
    trained: Trained, target: str, stateful: bool | None = None
) -> tuple[bytes, dict[str, Any]]:
    """The file's content, and what there is to say about it."""
    blueprint = trained.blueprint
    stateful = forms.is_stateful(blueprint.form, target, stateful)
    if target == "unity":
        draft = unity.draft(trained, stateful)
    else:
        draft = (plain_stateful if stateful else plain).draft(trained)
    state_size = 0 if draft.state is None else draft.state.size
    metadata = {
        "observation_space": spaces.to_json(blueprint.observations.outer.space),
        "action_space": spaces.to_json(blueprint.actions.space),
        "action_labels": blueprint.action_labels,
        "columns": dict(blueprint.columns),
        **({"frame_rate": blueprint.frame_rate} if blueprint.frame_rate else {}),
        "form": fields.dump(blueprint.form),
        **({"state_size": state_size} if stateful else {}),
        **draft.metadata,
    }
    model = draft.graph.model({key: json.dumps(value) for key, value in metadata.items()})
    model.producer_version = importlib.metadata.version("tutelage")
    difference = (parity_stateful if stateful else parity).check(trained, draft, model)
    warnings = list(draft.warnings)
    if difference > parity.TOLERANCE:
        warnings.append(
            f"These actions are too large for float32 to hold them to {parity.TOLERANCE:g}. "
            "They agree with Python to that tolerance relative to their size."
        )
    content: bytes = model.SerializeToString()
    return content, {
        "target": target,
        "opset": graph.OPSET,
        "bytes": len(content),
        "inputs": graph.ports(model.graph.input),
        "outputs": graph.ports(model.graph.output),
        "optional_inputs": graph.optional_inputs(model),
        "state_size": state_size,
        "checked": probes.ROWS * (probes.steps(blueprint.form) if stateful else 1),
        "difference": difference,
        "warnings": warnings,
    }
