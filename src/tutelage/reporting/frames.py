"""Some frames of each camera of a recording."""

import io

import numpy as np
from PIL import Image

from tutelage.core import tree
from tutelage.core.frames import is_channels_first
from tutelage.data.checks.survey import Range, Survey
from tutelage.reporting import markup
from tutelage.reporting.markup import Content, Html, tag

FRAMES, PIXELS, MAX_CAMERAS = 8, 200, 6


def samples(survey: Survey) -> Content:
    """Spread evenly over all the steps."""
    ends = survey.lengths.cumsum()
    rows = np.unique(np.linspace(0, ends[-1] - 1, FRAMES).astype(int))
    episodes = np.searchsorted(ends, rows, side="right")
    places = list(zip(episodes, rows - (ends - survey.lengths)[episodes], strict=True))
    cameras = [(leaf, each) for leaf, each in enumerate(survey.observations) if each.image]
    figures = []
    for leaf, camera in cameras[:MAX_CAMERAS]:
        shots = []
        for episode, step in places:
            pixels = tree.leaves(survey.dataset[episode].observations)[leaf][step]
            place = f"episode {episode:,}", f"step {step:,}"
            picture = tag("img", src=_picture(pixels, camera), alt=", ".join(place))
            shots.append(tag("div", picture, (tag("small", text) for text in place)))
        shape = " × ".join(map(str, camera.shape))
        figures.append(markup.figure(camera.label, tag("div.frames", shots), shape))
    return figures


def _picture(pixels: np.ndarray, camera: Range) -> Html:
    """Unless the channels are red, green and blue, the last one is shown."""
    if pixels.ndim == 3:
        pixels = np.moveaxis(pixels, 0, 2) if is_channels_first(pixels.shape) else pixels
        pixels = pixels if pixels.shape[2] == 3 else pixels[..., -1]
    if pixels.dtype != np.uint8 or camera.high[0] < 16:
        low, high = min(camera.low[0], 0), camera.high[0]
        pixels = np.rint(255 * ((pixels - low) / (high - low or 1))).astype(np.uint8)
    picture, file = Image.fromarray(pixels), io.BytesIO()
    picture.thumbnail((PIXELS, PIXELS))
    picture.save(file, "PNG")
    return markup.address("png", file.getvalue())
