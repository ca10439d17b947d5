"""What was found in fitting a model, as plain values and in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tutelage.core.words import counted, some_of
from tutelage.data.process import advice
from tutelage.plant import responses
from tutelage.plant.model import PlantModel

FAMILIES = {"linear": "linear", "curve": "with a valve's curve", "network": "with a small network"}

HELD_STILL = " That is usual where a controller holds it still against unmeasured loads."

MAX_MISSED = 0.1

EXPLAINED = 0.9
"""The least that a fitted formula must explain of the rewards' variance to be relied on."""


def facts(model: PlantModel) -> dict[str, Any]:
    """Times are in steps, and gains in a signal's units for one unit of the action."""
    simulator, findings, (error, still, *_) = model.simulator, model.findings, model.forecasts
    layout = simulator.layout
    names, affected, known = layout.names, layout.affected, layout.known
    observed, steps = names.signals[: names.observed], 3 * responses.response_time(simulator)
    effects = []
    for action in np.flatnonzero(known).tolist():
        found = responses.step_responses(simulator, action, steps + 1)
        for place, signal in enumerate(affected):
            gains, pace = found[:, -1, place], np.abs(np.diff(found[..., place].mean(axis=0)))
            effects.append(
                {
                    "action": names.actions[action],
                    "signal": names.signals[signal],
                    "dead_time": int(np.argmax(pace >= pace.max() / 3)),
                    "gain": float(gains.mean()),
                    "gain_range": [float(gains.min()), float(gains.max())],
                    "after": steps,
                }
            )
    return {
        "steps": findings.steps,
        "period": names.period,
        "affected": [names.signals[number] for number in affected],
        "exogenous": [name for number, name in enumerate(observed) if number not in affected],
        "setpoints": [names.signals[number] for number in findings.setpoints],
        "identified": dict(zip(names.actions, known, strict=True)),
        "members": len(simulator.members.own),
        "families": list(findings.families),
        "lags": max(findings.lags),
        "stiction": dict(zip(names.actions, findings.stiction, strict=True)),
        "speed_limits": dict(zip(names.actions, findings.speeds, strict=True)),
        "effects": effects,
        "horizon": len(error),
        "held_out": {
            names.signals[signal]: {
                "one_step": float(error[0, place]),
                "error": float(error[-1, place]),
                "still_error": float(still[-1, place]),
            }
            for place, signal in enumerate(affected)
        },
        "reward_formula": names.formula,
        "reward_share": findings.reward_share,
    }


def lines(found: Mapping[str, Any]) -> list[str]:
    """From the `facts`."""
    kinds = ", ".join(FAMILIES[name] for name in found["families"])
    said = [f"Fitted {found['members']} models ({kinds}) to {counted(found['steps'], 'step')}."]
    if found["exogenous"]:
        said.append(
            f"Exogenous, and so replayed from the log: {some_of(found['exogenous'], 24)}. "
            "Set model.exogenous to change that."
        )
    if found["setpoints"]:
        said.append(
            f"Setpoints, which act through the controller: {some_of(found['setpoints'], 24)}. "
            "Set model.setpoints to change that."
        )
    said += [
        "{action} → {signal}: a dead time of {dead_time} step(s). After {after} steps, one unit "
        "has moved it by {gain:.3g} ({gain_range[0]:.3g} to {gain_range[1]:.3g}).".format(**each)
        for each in found["effects"]
    ]
    said += [
        f"{action} seems to stick: it must move by {band:.2g} before anything happens."
        for action, band in found["stiction"].items()
        if band and found["identified"][action]
    ]
    said += [
        f"{action} seems slow: it follows by at most {speed:.2g} in a step."
        for action, speed in found["speed_limits"].items()
        if speed and found["identified"][action]
    ]
    said += [
        f"On held-out rows, {name} is predicted {found['horizon']} steps ahead to "
        f"±{each['error']:.2g}. Expecting no change gives ±{each['still_error']:.2g}."
        + HELD_STILL
        * (each["still_error"] <= each["error"])
        for name, each in found["held_out"].items()
    ]
    if (share := found["reward_share"]) is not None:
        said.append(
            f"No reward_formula is known, so one was fitted. It explains {share:.1%} of the "
            f"rewards' variance: {found['reward_formula']}"
        )
    return said


def doubts(model: PlantModel) -> list[str]:
    """Why nothing that the model says of a policy can be relied on, each as a sentence."""
    layout, share = model.simulator.layout, model.findings.reward_share
    pairs = zip(layout.names.actions, layout.known, strict=True)
    found = [f"{advice.too_still(name)} {advice.EXCITE}" for name, known in pairs if not known]
    if (missed := model.findings.missed) > MAX_MISSED:
        found.append(
            f"The plant has nonlinear behaviour that the models miss: {missed:.0%} of their errors "
            "could be predicted from the signals. Model a narrower range with data.options.where."
        )
    if share is not None and share < EXPLAINED:
        found.append(
            f"The fitted formula explains only {share:.0%} of the rewards' variance. Give the "
            "real one as data.options.reward_formula."
        )
    return found
