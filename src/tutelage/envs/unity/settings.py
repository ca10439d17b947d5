"""How a game is named, and the settings under `env.game`."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta

from tutelage.core.fields import Natural, Positive, build

SCHEME = "unity://"
EDITOR = f"{SCHEME}editor"

EDITOR_PORT = 5004

Small = Annotated[int, Meta(ge=1, le=2**14)]
Rate = Annotated[int, Meta(ge=-1, le=10**6)]


def is_game(env_id: object) -> bool:
    return isinstance(env_id, str) and env_id.startswith(SCHEME)


@dataclass(frozen=True)
class GameSettings:
    behavior: str | None = None
    """The behaviour whose agents the policy controls. `behavior=NAME` is short for this. None takes
    all of them in training, and otherwise the only one."""
    trained_with: list[str] = field(default_factory=list)
    """The behaviours whose runs lie beside this one, and act when it is evaluated or resumed.
    Training fills it in."""
    no_graphics: bool = False
    """Whether a build runs without drawing anything. Camera sensors do not work then."""
    time_scale: Annotated[float, Meta(ge=1, le=10**4)] = 20.0
    """How many times faster than real time the game runs. The Editor allows up to 100."""
    timeout: Positive = 60.0
    """For how many seconds Tutelage waits for the game to answer, or for Play to be pressed in the
    Editor."""
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    """The port on which the Editor or the first copy of a build connects. None takes 5004 for the
    Editor, and any free port for a build."""
    arguments: list[str] = field(default_factory=list)
    """Further arguments for a build's command line."""
    areas: Small = 1
    """How many training areas a scene with an area replicator makes."""
    agents: Small | None = None
    """How many agents of each copy are followed at once. Any others act without memory, and are not
    learned from. None takes at least twice as many as the game starts with, or with cameras a
    quarter more."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """The game's environment parameters, each a number, a sampler or a curriculum, written as under
    `environment_parameters` in a trainer file."""
    lessons: dict[str, Natural] = field(default_factory=dict)
    """The lesson, counted from 0, at which a parameter's curriculum starts. A run that is resumed
    or evaluated takes the one that it had reached."""
    seed: Natural | None = None
    """The seed that the first copy of the game is given. None takes the run's or the command's
    seed."""
    width: Small = 84
    """The width of a build's window, in pixels."""
    height: Small = 84
    """The height of a build's window, in pixels."""
    quality_level: Annotated[int, Meta(ge=0, le=100)] = 5
    """Which of the project's quality levels the game draws with."""
    target_frame_rate: Rate = -1
    """The frames a second that Unity aims for. -1 sets no limit."""
    capture_frame_rate: Rate = 60
    """How many frames make one second of game time, however long they take to compute. With 0, game
    time follows the real clock."""

    @classmethod
    def of(cls, given: dict[str, Any]) -> "GameSettings":
        return build(cls, given, "env.game.")
