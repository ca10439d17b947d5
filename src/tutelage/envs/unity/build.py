"""A built game's process, which does not outlive ours.

Name a build by its program, with or without the suffix, or by its folder. `envs=N` starts N copies,
which step together. With `workers`, each worker starts that many from the same path on its own
machine, and one that crashes is started again. When the command ends, a build is asked to quit, and
is killed after 5 seconds. On Linux it is also killed if the command is.
"""

import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from tutelage.core.errors import InputError
from tutelage.core.terminal import one_line, quoted
from tutelage.envs.unity.settings import GameSettings
from tutelage.system.children import killer_of

SUFFIXES = (".x86_64", ".x86", ".exe", ".app")

QUITTING_SECONDS = 5.0
"""How long a game that was asked to quit has before it is killed."""


def program_at(path: Path) -> Path:
    """A build may be named without its suffix, or by its folder."""
    places = [path] if path.is_file() or path.suffix == ".app" else []
    places += [Path(f"{path}{suffix}") for suffix in SUFFIXES]
    inside = [entry for suffix in SUFFIXES for entry in path.glob(f"*{suffix}")]
    inside = [entry for entry in inside if not entry.name.startswith("UnityCrashHandler")]
    for place in places + inside[: len(inside) == 1]:
        programs = [place] if place.is_file() else sorted(place.glob("Contents/MacOS/*"))
        if programs and not os.access(programs[0], os.X_OK):
            raise InputError(f"it is not executable. Run: chmod +x {quoted(programs[0])}")
        if programs:
            return programs[0]
    raise InputError(
        f"there is no build at {path}. Name its program, such as unity://Builds/Game.x86_64, or "
        "use unity://editor."
    )


class Build:
    """Its log and its output go to a temporary folder, from which a failure is quoted."""

    def __init__(self, program: Path, port: int, settings: GameSettings) -> None:
        with ExitStack() as stack:
            folder = tempfile.TemporaryDirectory(prefix="tutelage-", ignore_cleanup_errors=True)
            self._logs = [Path(stack.enter_context(folder), name) for name in ("output", "log")]
            command = [str(program), "--mlagents-port", str(port), *settings.arguments]
            if "-logfile" not in map(str.lower, settings.arguments):
                command += ["-logFile", str(self._logs[1])]
            command += ["-nographics", "-batchmode"] * settings.no_graphics
            try:
                with self._logs[0].open("wb") as output:
                    # In a session of its own, so that Ctrl-C stops the run before the game.
                    self._process = subprocess.Popen(
                        command,
                        stdin=subprocess.DEVNULL,
                        stdout=output,
                        stderr=output,
                        start_new_session=True,
                    )
            except OSError as error:
                raise InputError(
                    f"it cannot be started ({error.strerror}). Build it for this system."
                ) from None
            stack.callback(self._process.wait)
            if os.name == "posix":  # When its pipe closes, it kills all that the game has started.
                stack.enter_context(killer_of([-self._process.pid]))
            stack.callback(self._process.kill)
            self._stack = stack.pop_all()

    def death(self) -> str | None:
        """How it has ended, if it has."""
        if (status := self._process.poll()) is None:
            return None
        if status < 0:
            return f"was ended by signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    def log_tail(self) -> str:
        """A sentence with the end of its log, or nothing."""
        lines: list[str] = []
        for log in filter(Path.exists, self._logs):
            with log.open("rb") as file:
                file.seek(max(0, log.stat().st_size - 400))
                text = file.read().decode(errors="replace")
            lines += [line.strip() for line in text.splitlines() if line.strip()][-3:]
        return f' Its log ends: "{one_line(" | ".join(lines))}".' if lines else ""

    def close(self, asked_to_quit: bool) -> None:
        with self._stack, suppress(subprocess.TimeoutExpired):
            self._process.wait(QUITTING_SECONDS * asked_to_quit)
