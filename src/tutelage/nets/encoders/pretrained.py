"""Pretrained encoders, from a folder or by name from Hugging Face.

A pretrained encoder may be timm's ResNet-18, -34, -50 or -101, or DINOv2 from small to large. Only
its `config.json` and `model.safetensors` are read, so a folder needs just those two files. [The
benchmarks](../benchmarks.md#cameras) compare some with their reference implementations.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np
import safetensors

from tutelage.core import fields
from tutelage.core.errors import InputError, describe, missing_extra
from tutelage.nets.encoders.dinov2 import NORM_FLOOR, DinoSize
from tutelage.nets.encoders.encoder import IMAGENET, PACE, Architecture, Colour, Encoder
from tutelage.nets.encoders.resnet import ResNetSize
from tutelage.nets.layers import parameter
from tutelage.system import files, outputs

CONFIG, WEIGHTS = "config.json", "model.safetensors"

GRID = 2

RESNETS = {
    "resnet18": ResNetSize(64, (2, 2, 2, 2)),
    "resnet34": ResNetSize(64, (3, 4, 6, 3)),
    "resnet50": ResNetSize(64, (3, 4, 6, 3), bottleneck=True),
    "resnet101": ResNetSize(64, (3, 4, 23, 3), bottleneck=True),
}

_DINO = {"model_type": "dinov2", "hidden_act": "gelu", "layer_norm_eps": NORM_FLOOR}

_CHOICES = (
    "Give small, resnet, a model on Hugging Face such as timm/resnet18.a1_in1k or "
    f"facebook/dinov2-small, or a folder with its {CONFIG} and {WEIGHTS}."
)


def load(name: str) -> Encoder:
    """The weights are fetched only once the configuration has shown that they can be used."""
    try:
        config = msgspec.json.decode(_file(name, CONFIG).read_bytes(), type=dict[str, Any])
        blank = Encoder.new(_architecture(name, config), np.random.default_rng(0))
        with safetensors.safe_open(_file(name, WEIGHTS), "numpy") as file:
            stored = {key: file.get_tensor(key).astype(np.float32) for key in list(file.keys())}
        leaves = list(blank.network.leaves_from(stored))
        for found, wanted in zip(leaves, jax.tree.leaves(blank), strict=True):
            if found.shape != wanted.shape or not np.isfinite(found).all():
                raise ValueError(
                    f"an array of shape {found.shape} is not finite, or not {wanted.shape}"
                )
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        safetensors.SafetensorError,
        msgspec.DecodeError,
    ) as error:
        raise InputError(
            f"The encoder {name} is damaged, or its {WEIGHTS} does not match its {CONFIG} "
            f"({describe(error)}). Copy or download it again."
        ) from None
    weights = [parameter(each / PACE) for each in leaves]
    encoder: Encoder = jax.tree.unflatten(jax.tree.structure(blank), weights)
    return encoder


def _architecture(name: str, config: Mapping[str, Any]) -> Architecture:
    kind = config.get("architecture") or config.get("model_type")
    if kind in RESNETS and not config.get("model_args"):
        given = dict(config.get("pretrained_cfg") or {})
        colours = given.get("mean", IMAGENET[0]), given.get("std", IMAGENET[1])
        mean, deviation = (msgspec.convert(each, Colour) for each in colours)
        return Architecture(name, RESNETS[kind], GRID, mean, deviation)
    if _DINO.items() <= config.items() and not config.get("use_swiglu_ffn"):
        sizes = {key: config[key] for key in DinoSize.__annotations__}
        return Architecture(name, fields.build(DinoSize, sizes, f"{CONFIG}: "), GRID)
    raise InputError(
        f"The encoder {name} is a kind of {kind or 'model'} that Tutelage cannot run. It runs "
        f"timm's {', '.join(RESNETS)}, and DINOv2 from small to large. Name one of those."
    )


def _file(name: str, file: str) -> Path:
    if (folder := files.as_path(name)).is_dir():
        if not (folder / file).is_file():
            raise InputError(f"The encoder's folder {name} has no {file}. Copy that there too.")
        return outputs.reading([folder / file])[0]
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise InputError(f"There is no encoder or folder '{name}'. {_CHOICES}")
    try:
        import huggingface_hub
    except ImportError:
        raise missing_extra(f"Fetching {name}", "huggingface_hub", "pretrained") from None
    try:
        return Path(huggingface_hub.hf_hub_download(name, file))
    except Exception as error:  # Its own, and those of whichever HTTP library it uses.
        raise InputError(
            f"There is no folder {name}, and its {file} could not be fetched from Hugging Face "
            f"({type(error).__name__}). Check the name, the connection and the disk. {_CHOICES}"
        ) from None
