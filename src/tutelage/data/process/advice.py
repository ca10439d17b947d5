"""What `inspect` says of a continuous process."""

import collections
import re
from typing import Any

import numpy as np

from tutelage.core.terminal import set_flag
from tutelage.core.words import some_of
from tutelage.data.dataset import Dataset
from tutelage.data.process import excitation, lags, sensors
from tutelage.data.process.log import Log, why_no_plant
from tutelage.data.process.stretch import Stretch, origin_of

EXCITE = (
    "Log some changes of setpoint, or some periods of manual operation with steps of a few percent."
)


def faults(dataset: Dataset) -> list[str]:
    """The warnings for any learner."""
    if why_no_plant(dataset) is not None:
        return []
    log = Log.of(dataset)
    return [*sensors.codes(log), *(sensors.described(e, log) for e in sensors.find_frozen(log))]


def assess(dataset: Dataset) -> dict[str, Any]:
    """Whether each action's effect can be learned, with `advice` on what to do next."""
    origin = origin_of(dataset[0])
    found: dict[str, Any] = {"period": origin and origin.period, "actions": {}, "setpoints": []}
    if (reason := why_no_plant(dataset)) is not None:
        return found | {"advice": [f"No model of the plant can be fitted, since {reason}."]}
    log = Log.of(dataset)
    if sensors.codes(log):
        return found | {"advice": ["Leave the faulty rows out, and inspect the log again."]}
    log = log.without(np.any([~log.baseline, *(e.rows for e in sensors.find_frozen(log))], axis=0))
    if log.typical_length < len(lags.KNOTS):
        return found | {"advice": ["Too little of the log is left once frozen readings are cut."]}
    log, names, advice = lags.sample_of(log), np.array(log.names.signals), []
    excited = excitation.measure(log, setpoints := excitation.find_setpoints(log))
    found["setpoints"] = names[setpoints].tolist()
    for number, action in enumerate(log.names.actions):
        share, enough = float(excited.own_share[number]), bool(excited.enough[number])
        affected = names[excited.explained[number] >= excitation.NOTICEABLE].tolist()
        found["actions"][action] = {"own_share": share, "enough": enough, "affects": affected}
        advice.append(
            f"{action} varies enough, apart from the controller's feedback, for its effect to be "
            f"learned. The log shows that it affects {some_of(affected, 6)}."
            if enough
            else f"{too_still(action)} {EXCITE}"
        )
    if dataset.returns is None:
        advice.append("There are no rewards. Say what is good with data.options.reward_formula.")
    if hint := baseline_hint(modes_of(dataset)):
        advice.append(f"Keep any rows of manual operation, since they show the most. {hint}")
    if dataset.returns is not None and excited.enough.all():
        advice.append("`tutelage train` with the same options fits a model and trains in it.")
    return found | {"advice": advice}


def too_still(action: str) -> str:
    return (
        f"{action} does not vary enough, apart from the controller's feedback, for its effect to "
        "be learned."
    )


def modes_of(dataset: Dataset) -> dict[str, tuple[str, ...]]:
    """The columns that hold a few words or codes, each with the commonest first."""
    first = dataset[0]
    if not isinstance(first, Stretch) or first.origin is None:
        return {}
    found = {}
    for name, (codes, labels) in first.origin.tags.modes().items():
        counts = collections.Counter(codes[np.isfinite(codes)].astype(int).tolist())
        found[name] = tuple(labels[code] for code, _ in counts.most_common())
    return found


def baseline_hint(modes: dict[str, tuple[str, ...]]) -> str | None:
    for name, labels in modes.items():
        column = name if name.isidentifier() else f"`{name}`"
        usual = labels[0] if re.fullmatch(r"-?\d+(\.\d+)?", labels[0]) else repr(labels[0])
        formula = f"{column} == {usual}"
        flag = set_flag("estimate.baseline_rows", formula)
        if re.fullmatch(r"[\w =']*", formula):  # Double quotes then do, in any shell.
            flag = f'--set "estimate.baseline_rows={formula}"'
        return (
            f"The column {name} holds {some_of(labels, 4)}. To judge the controller on its own "
            f"rows, pass {flag}."
        )
    return None
