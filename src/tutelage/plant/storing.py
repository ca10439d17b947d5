"""A fitted model as one safetensors file, with all but its arrays as JSON in the file's header."""

import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from tutelage.core.errors import InputError, describe
from tutelage.data.process.log import Rows
from tutelage.plant.members import Member, Network, Valve
from tutelage.plant.model import FILE, Findings, Forecasts, PlantModel
from tutelage.plant.simulator import Layout, Scales, Simulator
from tutelage.system import outputs

VERSION = 1


class _Versioned(msgspec.Struct):
    version: int


class _Header(_Versioned):
    layout: Layout
    findings: Findings


def save(model: PlantModel, folder: Path) -> None:
    simulator, members = model.simulator, model.simulator.members
    parts = {
        "rows": simulator.rows,
        "scales": simulator.scales,
        "valve": members.valve,
        "network": members.network,
        "forecasts": model.forecasts,
    }
    arrays = {f"{name}.{k}": v for name, part in parts.items() for k, v in part._asdict().items()}  # type: ignore[attr-defined]
    arrays |= {"own": members.own, "effect": members.effect, "baseline": model.baseline}
    header = msgspec.json.encode(_Header(VERSION, simulator.layout, model.findings)).decode()
    stored = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    (folder / FILE).write_bytes(safetensors.numpy.save(stored, {"tutelage": header}))


def load(folder: str | os.PathLike[str]) -> PlantModel:
    path = Path(folder, FILE)
    outputs.reading([path])
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = file.metadata()["tutelage"]
            if (version := msgspec.json.decode(text, type=_Versioned).version) <= VERSION:
                header = msgspec.json.decode(text, type=_Header)
                return _model(header, {name: file.get_tensor(name) for name in list(file.keys())})
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"The model {path} is damaged ({describe(error)}). Copy it again, or fit it again."
        ) from None
    raise InputError(
        f"{path} has format {version}, and this Tutelage reads up to {VERSION}. Upgrade Tutelage "
        "to open it."
    )


def _model(header: _Header, arrays: dict[str, np.ndarray]) -> PlantModel:
    def part(kind: Any, name: str) -> Any:
        return kind(*(arrays[f"{name}.{field}"] for field in kind._fields))

    valve, network = part(Valve, "valve"), part(Network, "network")
    members = Member(valve, network, arrays["own"], arrays["effect"])
    simulator = Simulator(part(Rows, "rows"), part(Scales, "scales"), members, header.layout)
    # One step shows whether its parts fit each other.
    state = simulator.start(first := np.zeros(1, int), np)
    after = simulator.step(simulator.pick(first), state, simulator.rows.actions[:1], np)
    if header.layout.formula is not None:
        simulator.reward(state, after, np)
    return PlantModel(simulator, arrays["baseline"], header.findings, part(Forecasts, "forecasts"))
