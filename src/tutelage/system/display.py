"""What a person sees while a run goes on. All of it goes to standard error."""

import datetime
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, cast

from rich import progress
from rich.console import Console
from rich.table import Column
from rich.text import Text

from tutelage.core.terminal import one_line, one_message
from tutelage.system.outlet import Outlet

LINE_SECONDS = 10.0
"""Between the lines that stand in for the bar where there is no terminal."""


class _Console(Console):
    """Left to itself, Rich ends the program on a broken pipe."""

    @property  # type: ignore[misc]  # Nobody sets it.
    def file(self) -> IO[str]:
        return cast(IO[str], Outlet(super().file))


class Display:
    """`quiet` leaves only the warnings. Nothing is said twice, and saying it never fails."""

    def __init__(self, quiet: bool = False) -> None:
        self.warnings: list[str] = []
        self._quiet, self._noted = quiet, set[str]()
        self._console = _Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._bar: progress.Progress | None = None

    def another(self) -> "Display":
        """For the next run, whose warnings are its own."""
        return Display(self._quiet)

    def note(self, text: str) -> None:
        if not self._quiet and text not in self._noted:
            self._noted.add(text)
            self._console.print(one_message(text), soft_wrap=True)

    def warn(self, text: str) -> None:
        if text in self.warnings:
            return
        self.warnings.append(text)
        line = Text.assemble(("Warning: ", "yellow"), one_message(text))
        self._console.print(line, soft_wrap=True)

    @contextmanager
    def progress(self, done: int, total: int) -> Iterator[None]:
        self._total, self._shown = total, (time.monotonic(), done)
        if self._quiet or not self._console.is_terminal:
            yield
            return
        columns = (
            progress.BarColumn(bar_width=20),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            progress.TextColumn("{task.description}", markup=False, table_column=Column(ratio=1)),
        )
        with progress.Progress(
            *columns, console=self._console, transient=True, expand=True, refresh_per_second=4
        ) as self._bar:
            self._task = self._bar.add_task("", total=total, completed=done)
            yield
        self._bar = None

    def advance(self, done: int, metrics: Mapping[str, float]) -> None:
        text = "  ".join(f"{one_line(name)} {value:.4g}" for name, value in metrics.items())
        if self._bar is not None:
            self._bar.update(self._task, completed=done, description=text)
            return
        since, before = self._shown
        if (waited := time.monotonic() - since) >= LINE_SECONDS and done > before:
            left = datetime.timedelta(
                seconds=round((self._total - done) * waited / (done - before))
            )
            self.note(f"{done:,}/{self._total:,}  {left} left  {text}")
            self._shown = time.monotonic(), done


class Aside(Display):
    """Of a run in a thread, which no signal reaches. It stops between slices, as Ctrl-C does. With
    a `name` all that it says is passed on under that, and otherwise only its warnings."""

    def __init__(self, shared: Display, halted: threading.Event, name: str | None = None) -> None:
        super().__init__(quiet=True)
        self._shared, self._halted, self._name = shared, halted, name

    def note(self, text: str) -> None:
        if self._name is not None:
            self._shared.note(f"{self._name}: {text}")

    def warn(self, text: str) -> None:
        self.warnings += [] if text in self.warnings else [text]
        self._shared.warn(text if self._name is None else f"{self._name}: {text}")

    def advance(self, done: int, metrics: Mapping[str, float]) -> None:
        if self._halted.is_set():
            raise KeyboardInterrupt
        super().advance(done, metrics)
