"""Filming a controller, at the speed at which its environment asks to be shown.

`--video` films all the episodes, one after another, and does not change their returns. A frame
shows what the policy acted on, so an episode's final state is not in the film. It plays at the
environment's `render_fps`, and skips steps if that is above 50.

The environment must have the render mode `rgb_array`, and cannot be a vector environment or a Unity
game. Gymnasium's classic tasks draw with pygame, which the extra `keyboard` installs. Where there
is no screen, MuJoCo needs the library EGL or OSMesa, with `MUJOCO_GL=egl` or `MUJOCO_GL=osmesa`.
"""

import importlib.util
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Self

from tutelage.core.errors import missing_extra
from tutelage.core.tree import Tree
from tutelage.envs.controllers import Controller
from tutelage.envs.rendering import render
from tutelage.envs.rules import first_env
from tutelage.envs.stepper import Stepper
from tutelage.envs.views import View
from tutelage.system.outputs import Output, file_output

if TYPE_CHECKING:
    from tutelage.envs.video.writer import VideoWriter

USUAL_FPS = 30.0
SLOWEST, FASTEST = 0.1, 50.0
"""Frames a second. Browsers slow a GIF down that asks for more."""

LARGEST = 4096
"""Pixels along either side."""

MOVIES, ANIMATIONS = (".mp4", ".webm"), (".gif", ".webp")


class Camera:
    """Films what a controller sees before it acts. Steps are skipped to keep under `fastest`, and
    every frame gets the size of the first, within `largest`."""

    def __init__(
        self,
        stepper: Stepper,
        file: BinaryIO,
        kind: str,
        fastest: float = FASTEST,
        largest: int = LARGEST,
    ) -> None:
        self._stepper, self._file, self._kind, self._largest = stepper, file, kind, largest
        asked = first_env(stepper).metadata.get("render_fps")
        rate = asked if isinstance(asked, int | float) and 0 < asked < math.inf else USUAL_FPS
        self._rate = max(float(rate), SLOWEST)
        self._stride = math.ceil(self._rate / fastest)
        self._steps = 0
        self._video: VideoWriter | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        # A movie's encoder must be let go. An animation has none yet, and could take minutes.
        if self._video is not None and (failure is None or f".{self._kind}" in MOVIES):
            self._video.close()

    def cut_to(self, most_bytes: int) -> int:
        """Shorten a finished animation to this size, and give the number of steps that it shows."""
        from tutelage.envs.video.writer import Animation

        assert isinstance(self._video, Animation)
        self._video.cut_to(most_bytes)
        return min(self._steps, self._video.length * self._stride)

    @property
    def seconds(self) -> float:
        return self._steps / self._rate

    def watching(self, controller: Controller) -> Controller:
        def act(view: View) -> Tree:
            if self._steps % self._stride == 0:
                self._shoot()
            self._steps += 1
            return controller.act(view)

        return controller._replace(act=act)

    def _shoot(self) -> None:
        from PIL import Image

        from tutelage.envs.video.writer import open_writer

        picture = Image.fromarray(render(self._stepper))
        if self._video is None:
            scale = min(1, self._largest / max(picture.size))
            self._size = max(1, round(scale * picture.width)), max(1, round(scale * picture.height))
            self._video = open_writer(self._kind, self._file, self._size, self._rate / self._stride)
        self._video.add(picture.resize(self._size, Image.Resampling.BOX))


def output_for(path: Path, force: bool) -> Output:
    output = file_output(path, MOVIES + ANIMATIONS, force, "--video")
    if path.suffix.lower() in MOVIES and importlib.util.find_spec("av") is None:
        raise missing_extra(path, "PyAV, as a .gif or .webp does not", "video")
    return output


@contextmanager
def filming(output: Output, stepper: Stepper, controller: Controller) -> Iterator[Controller]:
    """The same controller, filmed. The file appears only if all goes well."""
    kind = output.path.suffix.lower()[1:]
    with output.written() as file, Camera(stepper, file, kind) as camera:
        yield camera.watching(controller)
