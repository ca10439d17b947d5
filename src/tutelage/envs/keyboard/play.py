"""A person plays episodes in a window, and says which of them to keep.

`--policy keyboard` needs a display, the extra `keyboard`, and an environment that can render
`rgb_array`. The game pauses before each episode and after the last.

| Key | In a pause | During an episode |
|---|---|---|
| Enter | Starts the episode, or finishes the recording | |
| Backspace | Discards the last episode | Discards this episode |
| Esc, or closing the window | Saves the finished episodes and quits | The same |

Without `--fps`, the game makes as many steps a second as the environment's `render_fps`, but at
most 30. `--fps 0` suits games of turns.
"""

import itertools
import time
from typing import Protocol

import gymnasium

from tutelage.core.episode import Episode
from tutelage.core.tree import Tree
from tutelage.envs.backends import SEED_STRIDE
from tutelage.envs.controllers import Controller
from tutelage.envs.episodes import Score, Turn, turns
from tutelage.envs.keyboard.keys import choose_controls
from tutelage.envs.keyboard.window import Hint, Window
from tutelage.envs.rendering import render
from tutelage.envs.rules import first_env
from tutelage.envs.stepper import Stepper
from tutelage.envs.views import View
from tutelage.system import stopping

FASTEST = 30.0
"""The steps a second that are played by default, however fast an environment asks to be shown."""

PATIENCE = 0.1
"""The seconds between looks at the window while nothing happens, so that Ctrl-C is heard."""


class _Quit(Exception):
    pass


class _StartAgain(Exception):
    pass


class Recorder(Protocol):
    """Where the episodes go."""

    scores: list[Score]
    latest: Episode | None
    """Finished, but open to being discarded."""

    def add(self, turn: Turn) -> None: ...
    def discard_unfinished(self) -> None: ...
    def discard_latest(self) -> None: ...


class Session:
    """`fps` is the steps a second, or 0 for one step at each press of a key."""

    def __init__(
        self, stepper: Stepper, window: Window, keys: str | None, fps: float | None
    ) -> None:
        self._stepper, self._window, self._env = stepper, window, first_env(stepper)
        assert isinstance(self._env, gymnasium.Env)
        self._controls = choose_controls(self._env, stepper.actions, keys, window.name_of)
        own = min(self._env.metadata.get("render_fps") or FASTEST, FASTEST)
        self._period = 0.0 if fps == 0 else 1 / (fps or own)
        self._news, self._due = "", 0.0

    def play(self, episodes: int, seed: int, recorder: Recorder) -> None:
        """Quitting ends it early."""
        self._wanted, self._recorder = episodes, recorder
        try:
            for attempt in itertools.count():
                if self._kept == episodes and self._pause("finish"):
                    break
                try:
                    self._attempt((seed + SEED_STRIDE * attempt) % 2**31)
                except _StartAgain:
                    recorder.discard_unfinished()
                    self._news = "The unfinished episode was discarded."
        except _Quit:
            recorder.discard_unfinished()

    @property
    def _kept(self) -> int:
        return len(self._recorder.scores)

    def _attempt(self, seed: int) -> None:
        self._steps, self._return = 0, 0.0
        for _, turn in turns(self._stepper, Controller(self._act), 1, seed):
            self._steps, self._return = self._steps + 1, self._return + turn.outcome.reward[0]
            self._recorder.add(turn)
        ending = {True: "success, ", False: "no success, ", None: ""}
        success = ending[self._recorder.scores[-1].success]
        self._news = f"Last episode: {success}return {self._return:.5g} in {self._steps:,} steps."

    def _act(self, view: View) -> Tree:
        self._frame, self._mask = render(self._stepper), view.row(0).mask
        if self._steps == 0:
            while not self._pause("start"):
                pass
            self._due = time.monotonic() + self._period
        status = f"Episode {self._kept + 1} of {self._wanted}, step {self._steps:,}"
        lines = [f"{status}, return {self._return:.5g}", "Backspace: start again     Esc: quit"]
        self._show(lines)
        pressed = self._presses_until(self._due) if self._period else []
        while True:
            held = self._window.held  # A tap between two steps counts as held for the next.
            action = self._controls.action(
                [*(k for k in pressed if k not in held), *held], self._mask
            )
            if action is not None and (self._period or pressed):
                self._due = time.monotonic() + self._period
                return action
            self._show(lines)
            pressed = self._press(PATIENCE)

    def _presses_until(self, moment: float) -> list[str]:
        pressed: list[str] = []
        while True:
            left = moment - time.monotonic()
            pressed += (key := self._press(min(left, PATIENCE)))
            if left <= 0 and not key:
                return pressed

    def _press(self, seconds: float) -> list[str]:
        """The key that is pressed in play within so many seconds, if any."""
        if (key := self._listen(seconds)) == "backspace":
            raise _StartAgain
        return [] if key is None else [key]

    def _pause(self, going_on: str) -> bool:
        """Wait for Enter, which gives True, or for the last episode to be discarded."""
        while True:
            discard = "Backspace: discard the last     " * (self._recorder.latest is not None)
            status = f"{self._kept} of {self._wanted} recorded. {self._news}"
            self._show([status, f"Enter: {going_on}     {discard}Esc: keep and quit"])
            key = self._listen(PATIENCE)
            if key in ("return", "enter"):
                return True
            if key == "backspace" and self._recorder.latest is not None:
                self._recorder.discard_latest()
                self._news = "The last episode was discarded."
                return False

    def _listen(self, seconds: float) -> str | None:
        stopping.check()
        if (key := self._window.listen(seconds)) == "escape":
            raise _Quit
        return key

    def _show(self, lines: list[str]) -> None:
        held = set(self._window.held)
        hints = [
            Hint(
                f"{' + '.join(sorted(binding.keys)) or 'no key'}:  {binding.meaning}",
                bool(binding.keys) and binding.keys <= held,
                self._controls.allows(binding, self._mask),
            )
            for binding in self._controls.bindings
            if binding.meaning
        ]
        self._window.show(self._frame, lines, hints)
