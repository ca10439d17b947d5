"""The conversation with one copy of a game: it calls with observations, and is answered.

- A missing or non-executable build, a port that is in use, and another major version of ML-Agents'
  protocol are reported at once.
- So are a game that is stopped, a message of over 256 MiB, and a build that crashes, with the end
  of its log.
- If nobody presses Play, a build never connects, the game hangs, or the Editor crashes or is
  paused, the error comes after `env.game.timeout`.
- A `.demo` that does not fit the game is reported as soon as the game has connected, with the
  spaces of both.
"""

import importlib.metadata
import queue
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from tutelage.core.errors import InputError
from tutelage.data.formats.unity.messages import message_type, parse
from tutelage.envs.unity.build import Build
from tutelage.envs.unity.server import Call, Server
from tutelage.envs.unity.settings import GameSettings
from tutelage.system import stopping

VERSION = "1.5.0"
GO_ON, CLOSE = 200, 400
STEP, RESET = 0, 1

MAX_MESSAGE_BYTES = 2**28

POLL_SECONDS = 0.1
"""How often the game's process and Ctrl-C are checked while the game is silent."""

CAPABILITIES = ("base", "stacked_pngs", "channel_mapping", "mixed_actions", "buffers", "groups")


def blank_answer() -> Any:
    return message_type("Message")(header={"status": GO_ON}, input={"steps": {}})


class Connection:
    """Without a `program` it waits for the Editor. Its errors are clauses about the game."""

    def __init__(
        self, program: Path | None, port: int, settings: GameSettings, halted: threading.Event
    ) -> None:
        self._settings, self._halted = settings, halted
        self._farewell = message_type("Message")(header={"status": CLOSE}).SerializeToString()
        self._server, self._greeted = Server(port, self._farewell), False
        self._call: Call | None = None
        self._is_silent = False
        try:
            self._build = None if program is None else Build(program, self._server.port, settings)
        except BaseException:
            self._server.close()
            raise

    def greet(self, seed: int) -> None:
        """The handshake. After it the game waits for a reset."""
        hello = self.receive().hello
        theirs = hello.version.decode(errors="replace")
        major, _, rest = theirs.partition(".")
        if major != VERSION.partition(".")[0]:
            raise InputError(
                f"it speaks version {theirs or 'unknown'} of ML-Agents' protocol, and Tutelage "
                f"speaks {VERSION}. Use a release of the package com.unity.ml-agents from 1.0 to 3."
            )
        self.has_flat_actions = rest.partition(".")[0] in ("0", "1", "2")
        reply = {
            "seed": seed % 2**31,
            "version": VERSION.encode(),
            "package_version": importlib.metadata.version("tutelage").encode(),
            "capabilities": dict.fromkeys(CAPABILITIES, True),
            "areas": self._settings.areas,
        }
        self.answer(message_type("Message")(header={"status": GO_ON}, input={"hello": reply}))
        self._greeted = True
        self.receive()

    def answer(self, message: Any) -> None:
        assert self._call is not None
        self._call.reply.put(message.SerializeToString())
        self._call = None

    def receive(self) -> Any:
        """The game's next output."""
        self._call = self._next_call()
        if (size := len(self._call.request)) > MAX_MESSAGE_BYTES:
            raise InputError(
                f"it sent {size / 2**20:,.0f} MiB at once, and the limit is "
                f"{MAX_MESSAGE_BYTES // 2**20} MiB. Give it fewer agents or smaller cameras, or "
                "compress those as PNG."
            )
        try:
            message = parse("Message", self._call.request)
        except DecodeError:
            raise InputError(
                "what it sent is not an ML-Agents message. Check that no other program uses port "
                f"{self._server.port}."
            ) from None
        if message.header.status != GO_ON:
            raise self._lost("it was stopped. Let it play until the command has ended.")
        if self._greeted and message.output.hello.version:
            raise self._lost("it has started again. Let it play until the command has ended.")
        return message.output

    def close(self) -> None:
        """A build quits when it is answered so, and the Editor leaves Play."""
        if self._call is None and self._greeted and not self._is_silent:
            with suppress(queue.Empty):
                self._call = self._server.calls.get(timeout=10 * POLL_SECONDS)
        try:
            if self._call is not None:
                self._call.reply.put(self._farewell)
            self._server.close()
        finally:
            if self._build is not None:
                self._build.close(asked_to_quit=self._call is not None)

    def _next_call(self) -> Call:
        deadline = time.monotonic() + self._settings.timeout
        while True:
            with suppress(queue.Empty):
                return self._server.calls.get(timeout=POLL_SECONDS)
            if stopping.is_requested() or self._halted.is_set():
                raise KeyboardInterrupt
            if self._build is not None and (death := self._build.death()):
                before = "" if self._greeted else " before it connected"
                log = self._build.log_tail()
                raise self._lost(f"it {death}{before}.{log} Run it by itself to see why.")
            if time.monotonic() > deadline:
                raise self._lost(self._silence())

    def _silence(self) -> str:
        waited, longer = f"{self._settings.timeout:g} s", "raise env.game.timeout"
        if self._greeted:
            return f"it has sent nothing for {waited}. If it has not hung or crashed, {longer}."
        check = "Check that an agent's Behavior Type is Default"
        if self._build is None:
            return (
                f"nobody pressed Play within {waited}, or the Editor did not connect to port "
                f"{self._server.port}. Start the command first, and then press Play. {check}, or "
                f"{longer}."
            )
        log = self._build.log_tail()
        return (
            f"it did not connect within {waited}.{log} {check}, pass --no-graphics where there "
            f"is no screen, or {longer}."
        )

    def _lost(self, text: str) -> InputError:
        """The cause tells a worker's supervisor that another start may go better."""
        self._is_silent, error = True, InputError(text)
        error.__cause__ = ChildProcessError(text)
        return error
