"""No exploration: always the best action."""

from dataclasses import dataclass

from tutelage.core.batch import Action
from tutelage.nets.actor import Actor
from tutelage.parts.explorer import ExplorerInput
from tutelage.parts.optimize import Metrics


@dataclass(frozen=True)
class Greedy:
    def init(self, actor: Actor, envs: int) -> None:
        return None

    def act(self, state: None, actor: Actor, now: ExplorerInput) -> tuple[None, Action, None]:
        return None, actor(now.obs, now.mask).mode(), None

    def adapt(self, state: None, actor: Actor, now: ExplorerInput) -> tuple[None, Metrics]:
        return None, {}
