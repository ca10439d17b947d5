"""What a whole run needs in another process, besides its settings."""

from collections.abc import Iterable
from typing import Any

from tutelage.cluster.parcel import Parcel
from tutelage.core import registry
from tutelage.envs.make import PortableEnv
from tutelage.run.settings import Settings


def pack(value: Any, runs: Iterable[Settings], travels: bool) -> Parcel:
    """With the parts and the environments that the user's script has registered."""
    envs = {registry.name_of(settings.env.id): settings.env for settings in runs}
    portable = list(map(PortableEnv.of, envs.values()))
    return Parcel.of((value, dict(registry._registered), portable), "These settings", travels)


def unpack(parcel: Parcel) -> Any:
    value, parts, envs = parcel.open()
    registry._registered.update(parts)
    for env in envs:
        env.arrive()
    return value
