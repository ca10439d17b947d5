"""Copies of one game, which step together, and which the runs of several behaviours may share.

Each behaviour that has joined answers every exchange, from a thread of its own, and the last to
answer lets the game go on. So the order of steps does not depend on anyone's speed.
"""

import importlib.util
import struct
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from typing import Any, Self

from tutelage.core.batch import Action
from tutelage.core.errors import InputError, missing_extra
from tutelage.data.formats.unity.framing import Damage
from tutelage.envs.notices import Notices
from tutelage.envs.unity import side_channels
from tutelage.envs.unity.behaviors import Behavior, Records
from tutelage.envs.unity.build import program_at
from tutelage.envs.unity.connection import POLL_SECONDS, RESET, Connection, blank_answer
from tutelage.envs.unity.parameters import Curriculum, Sampler
from tutelage.envs.unity.settings import EDITOR, EDITOR_PORT, SCHEME, GameSettings
from tutelage.envs.unity.side_channels import Statistics
from tutelage.system import files

SETTLED, LONGEST_SURVEY = 20, 200
"""At first the game plays until it has shown no more agents for 20 exchanges, which is the longest
period of a DecisionRequester."""


class Absent(InputError):
    """A behaviour's agents do not come."""


class Scene:
    """Nothing is started before `open`."""

    def __init__(self, notices: Notices) -> None:
        self.behaviors: dict[str, Behavior] = {}
        self.records: dict[str, Records] = {}
        """The agents' records that wait for actions, by behaviour."""
        self.statistics: dict[str, Statistics] = {}
        """A copy of the game's statistics for each behaviour that has joined."""
        self.most_agents = 0
        self.halted = threading.Event()
        """Once it is set, whoever waits for the game gets a KeyboardInterrupt."""
        self._notices, self._stack, self._turn = notices, ExitStack(), threading.Condition()
        self._connections: list[Connection] = []
        self._joined: dict[str, bool] = {}
        """By behaviour, whether the command needs it. Otherwise it only acts beside the others."""
        self._answers: dict[str, Action | None] = {}
        self._lists: list[tuple[int, bytes, str, range]] = []
        """For each list of agents: its copy, its key, its behaviour and its rows in the records."""
        self._descriptions: dict[bytes, Any] = {}
        self._parameters: dict[str, Sampler] = {}
        self._unsent: dict[str, Sampler] = {}
        self._exchanges, self._is_open, self._is_fresh, self._any_finished = 0, False, False, False
        self._have_acted: set[str] = set()
        self._idle_seconds = 0.0
        """How long the game has run since it last showed a behaviour that is awaited."""
        self._failure: InputError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    @property
    def copies(self) -> int:
        return len(self._connections)

    @property
    def is_shared(self) -> bool:
        return len(self._joined) > 1

    def open(self, name: str, settings: GameSettings, copies: int) -> None:
        """Start the copies or wait for the Editor, and see what agents there are. Only the first
        call does anything."""
        with self._turn:
            if self._failure is not None:
                raise self._failure
            if self._is_open:
                return
            if not all(map(importlib.util.find_spec, ("grpc", "threadpoolctl"))):
                raise missing_extra("A Unity game", "grpcio and threadpoolctl", "unity")
            from threadpoolctl import threadpool_limits

            # NumPy's idle threads spin, and would take the cores that the game needs for its step.
            self._stack.enter_context(threadpool_limits(1, "blas"))
            self.name, self._settings = name, settings
            self.set_parameters(Curriculum(settings).values)
            try:
                self._connect(copies)
                self._survey()
            except InputError as error:
                self._failure = InputError(f"Cannot use the game {name}: {error}")
                raise self._failure from None
            self._is_open = True
            self._turn.notify_all()

    def set_parameters(self, values: dict[str, Sampler]) -> None:
        """The values that have changed are sent with the next answer."""
        with self._turn:
            self._unsent |= {k: v for k, v in values.items() if self._parameters.get(k) != v}
            self._parameters |= values

    def join(self, behavior: str, awaited: bool = True) -> None:
        """From now on the game waits for this behaviour's answers."""
        with self._turn:
            self.statistics.setdefault(behavior, Statistics())
            self._any_finished |= behavior in self._have_acted and not awaited
            self._joined[behavior] = awaited and self._joined.get(behavior, True)

    def leave(self, behavior: str) -> None:
        with self._turn:
            self._joined.pop(behavior, None)
            self._turn.notify_all()

    def restart(self) -> None:
        """Begin all episodes anew, unless that would cut those of another behaviour."""
        with self._turn:
            if not self.is_shared and (self._unsent or not self._is_fresh):
                self._advance(reset=True)

    def wait_for(self, behavior: str) -> Records:
        """Let the game go on until this behaviour has records that wait for an answer."""
        while not self._is_open or behavior not in self.records:
            if self._is_open and self._is_missed(behavior):
                raise Absent(
                    f"no agent of the behaviour '{behavior}' asks for a decision. The game has "
                    f"shown {', '.join(self.behaviors)}. Check the name, or raise env.game.timeout."
                )
            self.answer(behavior, None)
        return self.records[behavior]

    def answer(self, behavior: str, actions: Action | None) -> None:
        """Give an action for each of the behaviour's records, and wait for the next exchange.
        Before the scene is open, it only waits for that."""
        with self._turn:
            was_open, number = self._is_open, self._exchanges
            if was_open:
                self._answers[behavior] = actions
            if actions is not None:
                self._have_acted.add(behavior)
            while self._exchanges == number if was_open else not self._is_open:
                if self._failure is not None:
                    raise self._failure
                if self.halted.is_set():
                    raise KeyboardInterrupt
                if was_open and self._joined.keys() <= self._answers.keys():
                    self._advance()
                else:
                    self._turn.wait(POLL_SECONDS)

    @property
    def _awaited(self) -> set[str]:
        return {name for name, awaited in self._joined.copy().items() if awaited}

    def _is_missed(self, behavior: str) -> bool:
        """Whether to give up on it. It may stay away while the game runs for another."""
        others_are_done = self._any_finished and not self._awaited & self.behaviors.keys()
        in_vain = others_are_done or self._idle_seconds > self._settings.timeout
        return behavior in self._awaited and in_vain

    def _connect(self, copies: int) -> None:
        settings, in_editor = self._settings, self.name == EDITOR
        program = None if in_editor else program_at(files.as_path(self.name.removeprefix(SCHEME)))
        first = settings.port or (EDITOR_PORT if in_editor else 0)
        for port in [first] + [0] * (copies - 1):
            self._connections.append(Connection(program, port, settings, self.halted))
            self._stack.callback(self._connections[-1].close)
        if in_editor:
            self._notices.note(f"Listening on port {first}. Press Play in the Unity Editor.")
        for number, connection in enumerate(self._connections):
            connection.greet((settings.seed or 0) + number)

    def _survey(self) -> None:
        self._advance(reset=True, settings=side_channels.engine(self._settings))
        seen, quiet = (0, 0), 0
        while quiet < SETTLED and self._exchanges < LONGEST_SURVEY:
            self._advance()
            now = self.most_agents, len(self.behaviors)
            seen, quiet = now, quiet + 1 if now == seen else 0
        if not self.behaviors:
            raise InputError("it shows no agent. Check that an agent's Behavior Type is Default.")
        self._advance(reset=True)

    def _advance(self, reset: bool = False, settings: bytes = b"") -> None:
        began = time.monotonic()
        try:
            self._send(reset, settings)
            self._receive([connection.receive() for connection in self._connections])
        except InputError as error:
            self._failure = error
            raise
        except BaseException:
            self.halted.set()
            raise
        finally:
            self._turn.notify_all()
        idle = self._is_open and not self._awaited & self.records.keys()
        self._idle_seconds = self._idle_seconds + time.monotonic() - began if idle else 0.0
        self._answers, self._is_fresh, self._exchanges = {}, reset, self._exchanges + 1

    def _send(self, reset: bool, settings: bytes) -> None:
        messages = [blank_answer() for _ in self._connections]
        for copy, key, name, rows in () if reset else self._lists:
            records, flat = self.records[name], self._connections[copy].has_flat_actions
            continuous, discrete = self._answers.get(name) or self._idle(name)
            add = messages[copy].input.steps.lists.add(key=key).value.actions.add
            numbers, choices = continuous.tolist(), discrete.tolist()
            for row in rows:
                if not records.done[row]:
                    action = add(continuous=numbers[row], discrete=choices[row])
                    if flat:
                        action.old_values.extend(numbers[row] + choices[row])
        for number, message in enumerate(messages):
            if settings or self._unsent:
                seed = (self._settings.seed or 0) + number
                changed = side_channels.parameters(self._unsent, seed)
                message.input.steps.side_channel = settings + changed
            if reset:
                message.input.steps.command = RESET
            self._connections[number].answer(message)
        self._unsent = {}
        for behavior in self.behaviors.values() if reset else ():
            behavior.forget_agents()

    def _idle(self, name: str) -> Action:
        if self._is_open and name not in self._joined:
            self._notices.warn(
                f"No policy controls the behaviour '{name}', so its agents stand still. To let "
                "them act, set their Behavior Type to Inference Only or Heuristic Only. To train "
                "them too, list them in a trainer file, and choose no `behavior`."
            )
        return self.behaviors[name].idle(self.records[name])

    def _receive(self, outputs: list[Any]) -> None:
        """All teams of a behaviour are one."""
        copies: dict[str, list[int]] = defaultdict(list)
        infos: dict[str, list[Any]] = defaultdict(list)
        self._lists, name = [], ""
        try:
            for copy, output in enumerate(outputs):
                self._descriptions |= {each.name: each for each in output.hello.behaviours}
                for statistic in side_channels.statistics(output.steps.side_channel):
                    for listener in self.statistics.values():
                        listener.add(statistic)
                for entry in sorted(output.steps.lists, key=lambda entry: entry.key):
                    if not (agents := entry.value.agents[:]):
                        continue
                    name = entry.key.decode(errors="replace").partition("?team=")[0]
                    self._meet(name, entry.key, agents[0])
                    start = len(infos[name])
                    self._lists.append((copy, entry.key, name, range(start, start + len(agents))))
                    copies[name] += [copy] * len(agents)
                    infos[name] += agents
            self.records = {}
            for name in infos:
                self.records[name] = self.behaviors[name].read(copies[name], infos[name])
        except Damage as damage:
            raise InputError(
                f"the behaviour '{name}' cannot be used, since {damage}. Check its Behavior "
                "Parameters and its sensors."
            ) from None
        except struct.error:
            raise InputError("a message in its side channels is cut short. Check those.") from None
        present = sum(behavior.present for behavior in self.behaviors.values())
        self.most_agents = max(self.most_agents, present)

    def _meet(self, name: str, key: bytes, info: Any) -> None:
        if name in self.behaviors:
            return
        if key not in self._descriptions:
            raise Damage("the game has not described its actions")
        self.behaviors[name] = Behavior(name, self._descriptions[key], info)
