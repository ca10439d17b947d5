"""What a stage does with pictures: its encoder, its augmentation, and features computed once.

`trunk.encoder` chooses the network for images of 1, 3 or 4 channels. With `small`, each camera has
a network of its own that gives 128 features. With `resnet`, each has one that gives the coordinates
of 32 keypoints and the means of 32 channels. `--algo flow` takes `resnet` for cameras, and so does
`--algo gail` where it trains TD3 from scratch.
"""

import dataclasses

from tutelage.buffers.features import Features
from tutelage.buffers.recordings import Recordings
from tutelage.config.settings import Settings, TrunkSettings
from tutelage.core import tree
from tutelage.core.conform import Layout
from tutelage.core.errors import InputError
from tutelage.data.resizing import layout_of
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.encoders import pretrained
from tutelage.nets.trained import Trained
from tutelage.nets.trunk import Sensor, StandardTrunk
from tutelage.parts.augmentation import Augmentation, cameras_in, pictures_in
from tutelage.parts.spec import Spec
from tutelage.system.display import Display

SAMPLE = 8
"""So many frames of the first episode tell a camera from a grid."""

FEWEST_EPISODES = 4
"""The fewest from which one is held out."""


def with_encoder(blueprint: Blueprint, trunk: TrunkSettings, display: Display) -> Blueprint:
    if trunk.encoder in (None, "small"):
        return blueprint
    if not pictures_in(blueprint.observations):
        raise InputError(
            "trunk.encoder is for pictures of 1, 3 or 4 channels and at least 16 × 16 pixels, and "
            "the observations have none. Leave it out."
        )
    if not trunk.is_pretrained:
        return dataclasses.replace(blueprint, residual=True)
    encoder = pretrained.load(str(trunk.encoder))
    if not trunk.frozen:
        display.note(
            f"{trunk.encoder} is fine-tuned, which is slow on a CPU. With trunk.frozen=true each "
            "recorded frame is encoded only once."
        )
    return dataclasses.replace(blueprint, encoder=encoder.architecture, pretrained=encoder)


def check_same_encoder(earlier: Blueprint, trunk: TrunkSettings) -> None:
    had = earlier.encoder.name if earlier.encoder else "resnet" if earlier.residual else "small"
    if trunk.encoder not in (None, had):
        raise InputError(f"The earlier policy has the encoder {had}. Leave trunk.encoder out.")


def augmentation(
    settings: Settings, clones: bool, layout: Layout, own: Recordings | None
) -> Augmentation:
    if settings.augment is not None:
        found = Augmentation.of(settings.augment, layout, pictures_in(layout))
        if settings.augment and not found:
            raise InputError(
                "augment finds nothing to change: crop needs pictures of 1, 3 or 4 channels, and "
                "colour needs RGB bytes. Leave it out."
            )
        return found
    if own is None or not clones or settings.trunk.frozen:
        return Augmentation()
    return Augmentation.of(("crop", "colour"), layout, cameras_of(own, layout))


def cameras_of(own: Recordings, layout: Layout) -> list[int]:
    first = own.dataset[0]
    sample = tree.take(first.observations, slice(None, None, max(1, len(first) // SAMPLE)))
    return cameras_in(layout, sample) if layout.has_images else []


def with_held_out(settings: Settings, own: Recordings) -> Settings:
    """A network soon knows a camera's frames by heart. So with no environment, only held-out
    episodes say how good it is, and some are spared even if they are few or streamed."""
    data, episodes = settings.data, len(own.dataset)
    if data.held_episodes is not None or not data.held_share or episodes < FEWEST_EPISODES:
        return settings
    if own.held_out() or not cameras_of(own, layout_of(own.dataset)):
        return settings
    count = min(max(round(data.held_share * episodes), 1), episodes - 1)
    return dataclasses.replace(settings, data=dataclasses.replace(data, held_episodes=count))


def announce(augment: Augmentation, display: Display) -> None:
    if augment:
        changed = "cropped and recoloured" if augment.coloured else "cropped"
        display.note(f"Pictures are {changed} at random in training. Set augment=[] to stop that.")


def features(
    settings: Settings, spec: Spec, blueprint: Blueprint, earlier: Trained | None
) -> Features | None:
    """Only where nothing but the frozen encoder looks at the recorded frames."""
    others = spec.is_online or settings.losses or settings.rewards or settings.augment
    trunk = earlier and earlier.networks.actor.trunk
    encoder = trunk.encoder if isinstance(trunk, StandardTrunk) else blueprint.pretrained
    if others or not blueprint.frozen or encoder is None:
        return None
    sensors = Sensor.all_of(blueprint.observations, blueprint.pixel_ranges)
    return Features(encoder, {n: each for n, each in enumerate(sensors) if each.is_picture})
