"""Acting by the policy's own distribution."""

from dataclasses import dataclass

from jaxtyping import Array

from tutelage.core.batch import Action
from tutelage.nets.actor import Actor
from tutelage.parts.explorer import ExplorerInput
from tutelage.parts.optimize import Metrics


@dataclass(frozen=True)
class Sample:
    def init(self, actor: Actor, envs: int) -> None:
        return None

    def act(self, state: None, actor: Actor, now: ExplorerInput) -> tuple[None, Action, Array]:
        return None, *actor(now.obs, now.mask).sample(now.key)

    def adapt(self, state: None, actor: Actor, now: ExplorerInput) -> tuple[None, Metrics]:
        return None, {}
