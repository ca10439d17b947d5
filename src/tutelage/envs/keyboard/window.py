"""A window that shows frames above a few lines of text, and hears keys."""

import os
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import UInt8

from tutelage.core.errors import InputError, describe, missing_extra

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
try:
    import pygame
except ImportError:
    raise missing_extra("Playing by keyboard", "pygame", "keyboard") from None

WIDTH, HEIGHT, LINE, MARGIN = 640, 480, 24, 12
DARK, PLAIN, DIM, LIT = (24, 26, 32), (230, 230, 230), (105, 108, 118), (255, 205, 70)

OLD_ARROWS = {273: "up", 274: "down", 275: "right", 276: "left"}
"""The codes of SDL 1, which environments still give."""


class Hint(NamedTuple):
    """What one key does."""

    text: str
    held: bool
    allowed: bool


class Window:
    def __init__(self, title: str) -> None:
        self._title = title
        self._down: dict[str, None] = {}
        try:
            pygame.display.init()
            driver = pygame.display.get_driver()
            if driver in ("dummy", "offscreen") and driver != os.environ.get("SDL_VIDEODRIVER"):
                raise pygame.error("no screen was found")
        except pygame.error as error:
            pygame.display.quit()
            raise InputError(
                f"Playing by keyboard needs a display ({describe(error).partition(': ')[2]}). Run "
                "it on a desktop or through `ssh -X`, or record another policy."
            ) from None
        pygame.font.init()
        self._font = pygame.font.Font(None, LINE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pygame.display.quit()

    @staticmethod
    def name_of(key: int | str) -> str:
        code = pygame.key.key_code({" ": "space"}.get(key, key)) if isinstance(key, str) else key
        if name := OLD_ARROWS.get(code) or pygame.key.name(code):
            return name
        raise ValueError(f"there is no key {key!r}")

    @property
    def held(self) -> list[str]:
        """The newest last."""
        return list(self._down)

    def listen(self, seconds: float) -> str | None:
        """Wait at most so long for one event, and give the key if it was a press."""
        wait = round(1000 * seconds)
        event = pygame.event.wait(wait) if wait > 0 else pygame.event.poll()
        while event.type not in (pygame.NOEVENT, pygame.QUIT, pygame.KEYDOWN):
            if event.type == pygame.KEYUP:
                self._down.pop(pygame.key.name(event.key), None)
            event = pygame.event.poll()
        if event.type != pygame.KEYDOWN:
            return "escape" if event.type == pygame.QUIT else None
        self._down[name := pygame.key.name(event.key)] = None
        return name

    def show(
        self,
        frame: UInt8[np.ndarray, "height width 3"],
        lines: Sequence[str],
        hints: Sequence[Hint],
    ) -> None:
        widest = max(self._font.size(hint.text)[0] for hint in hints) + 2 * MARGIN
        columns = max(1, (WIDTH - MARGIN) // widest)
        panel = 2 * MARGIN + LINE * (len(lines) - (-len(hints) // columns))
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        if (screen := pygame.display.get_surface()) is None:
            pygame.display.set_caption(self._title)
            height = min(HEIGHT, WIDTH * frame.shape[0] // frame.shape[1])
            screen = pygame.display.set_mode((WIDTH, height + panel), pygame.RESIZABLE)
        screen.fill(DARK)
        top = max(1, screen.get_height() - panel)
        place = picture.get_rect().fit((0, 0, screen.get_width(), top))
        screen.blit(pygame.transform.scale(picture, place.size), place)

        def write(text: str, colour: tuple[int, int, int], column: int, row: int) -> None:
            at = MARGIN + column * widest, top + MARGIN + row * LINE
            screen.blit(self._font.render(text, True, colour), at)

        for row, line in enumerate(lines):
            write(line, PLAIN, 0, row)
        for number, hint in enumerate(hints):
            colour = DIM if not hint.allowed else LIT if hint.held else PLAIN
            write(hint.text, colour, number % columns, len(lines) + number // columns)
        pygame.display.flip()
