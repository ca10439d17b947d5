"""Environments that draw frames, for a person to play in or for a film."""

import dataclasses
from typing import TypeAlias

import gymnasium
import numpy as np
from jaxtyping import UInt8

from tutelage.core.errors import InputError, RunError, describe, install_line
from tutelage.envs import faults
from tutelage.envs.make import EnvSettings
from tutelage.envs.notices import Notices
from tutelage.envs.rules import first_env
from tutelage.envs.stepper import Stepper
from tutelage.envs.unity.settings import is_game

Frame: TypeAlias = UInt8[np.ndarray, "height width 3"]

FRAMES = "rgb_array"

_opengl_failed = False
"""After one such failure, MuJoCo aborts the process if it is asked to draw again."""


def rendering_stepper(settings: EnvSettings, notices: Notices | None = None) -> Stepper:
    if is_game(settings.id):
        raise InputError(
            f"{settings.name} sends no frames, so it cannot be shown. Watch its own window, and "
            "record a person with Unity's Demonstration Recorder."
        )
    notices = notices or Notices(faults.print_warning)
    stepper = Stepper(settings, notices=notices)
    env = first_env(stepper)
    single = not stepper.is_vector
    if single and env.render_mode == FRAMES:
        return stepper
    stepper.close()
    if not single:
        raise InputError(
            f"{settings.name} is a vector environment, which cannot be shown. Give a single one."
        )
    if FRAMES not in env.metadata.get("render_modes", ()):
        raise InputError(
            f"{settings.name} draws no frames, so it cannot be shown. It needs "
            f"'{FRAMES}' in metadata['render_modes'], and a `render` that returns the image."
        )
    try:
        return Stepper(
            dataclasses.replace(settings, kwargs=settings.kwargs | {"render_mode": FRAMES}),
            notices=notices,
        )
    except InputError as error:
        cause = faults.quote(error.__cause__ or error)
        raise InputError(
            f"{settings.name} cannot be made to draw frames ({cause}). Let it take the keyword "
            f"render_mode, or make it with render_mode='{FRAMES}'."
        ) from None


def render(stepper: Stepper) -> Frame:
    """What the environment of a `rendering_stepper` looks like now."""
    global _opengl_failed
    name, env = stepper.name, first_env(stepper)
    if _opengl_failed and hasattr(env.unwrapped, "mujoco_renderer"):
        raise _no_opengl(name)
    try:
        frame = np.asarray(drawn := env.render())
    except gymnasium.error.DependencyNotInstalled as error:
        remedy = install_line("keyboard")
        cause = f"without pygame. {remedy}" if "pygame" in str(error) else f"({describe(error)})."
        raise InputError(f"{name} cannot draw {cause}") from None
    except faults.FAULTS as error:
        if "OpenGL" in str(error):
            _opengl_failed = True
            raise _no_opengl(name) from None
        text, reason = faults.explain(error, "render")
        raise RunError(f"The environment {name} cannot draw: {text}") from reason
    numbers = frame.dtype.kind in "biuf"
    if not numbers or frame.ndim != 3 or frame.shape[2] not in (3, 4) or not frame.size:
        found = f"an array of shape {frame.shape}" if numbers else "something other than numbers"
        raise InputError(
            f"The `render` of {name} gave no image, but {'None' if drawn is None else found}. It "
            "must return bytes of the shape (height, width, 3)."
        )
    if frame.dtype.kind == "f" and frame.max() <= 1:
        frame = frame * 255
    return frame[..., :3].astype(np.uint8, copy=False)


def _no_opengl(name: str) -> InputError:
    return InputError(
        f"{name} cannot draw, since it finds no OpenGL. Where there is no screen, install EGL or "
        "OSMesa, and start again with MUJOCO_GL=egl or MUJOCO_GL=osmesa."
    )
