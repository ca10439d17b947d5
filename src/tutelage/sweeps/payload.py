"""What a whole run needs in another process, besides its settings."""

from collections.abc import Iterable
from typing import Any

from tutelage.cluster.job import PackedJob
from tutelage.config.settings import Settings
from tutelage.core import registry
from tutelage.envs.make import PortableEnv


def pack(value: Any, runs: Iterable[Settings], travels: bool) -> PackedJob:
    """With the parts and the environments that the user's script has registered."""
    envs = {registry.name_of(settings.env.id): settings.env for settings in runs}
    portable = list(map(PortableEnv.of, envs.values()))
    return PackedJob.of((value, dict(registry._registered), portable), "These settings", travels)


def unpack(job: PackedJob) -> Any:
    value, parts, envs = job.open()
    registry._registered.update(parts)
    for env in envs:
        env.arrive()
    return value
