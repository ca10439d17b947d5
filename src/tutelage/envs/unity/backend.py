"""The Backend for one behaviour of a game, which lends each agent a slot for an episode. Usually a
step is one exchange. If an agent must act before a later record of its own is read, or more agents
come than there are slots, an exchange takes several steps.

The game first runs for some 20 to 200 exchanges with idle agents, to show its behaviours and how
many agents it has, and is then reset. There is then room for twice that many agents and at least
32, or with cameras for a quarter more. Any further agents still act, but without memory, and their
steps do not count. A warning then suggests `env.game.agents`.
"""

import math

import numpy as np
from jaxtyping import Bool

from tutelage.core.batch import Action
from tutelage.core.errors import InputError
from tutelage.core.terminal import set_flag
from tutelage.core.tree import Tree
from tutelage.envs.agents.backend import LONGEST_WAIT
from tutelage.envs.notices import Notices
from tutelage.envs.unity.behaviors import Behavior, Records
from tutelage.envs.unity.parameters import Curriculum
from tutelage.envs.unity.scene import Absent, Scene
from tutelage.envs.unity.settings import EDITOR, GameSettings
from tutelage.envs.views import Outcome, View, Viewer

FEWEST_SLOTS = 32


class Game:
    """The last slots are for guests: agents for whom there is no room. A guest holds its slot for
    one decision, whose outcome is never given."""

    def __init__(
        self, scene: Scene, settings: GameSettings, time_limit: int, notices: Notices
    ) -> None:
        self._scene, self._time_limit, self._notices = scene, time_limit, notices
        self.behavior = behavior = joined(scene, settings.behavior, notices)
        if settings.no_graphics and behavior.cameras and scene.name != EDITOR:
            raise InputError(
                f"The behaviour '{behavior.name}' sees through the camera {behavior.cameras[0]}, "
                "which draws nothing without graphics. Leave out --no-graphics, or `no_graphics` "
                "in the trainer file. If it is a grid sensor, put 'Grid' in its name."
            )
        self.copies, self.curriculum = scene.copies, Curriculum(settings, notices.note)
        self.room = settings.agents or _room(behavior, scene)
        """How many agents of each copy are followed."""
        self.count = self.copies * (self.room + math.ceil(self.room / 8))
        self.guests = np.arange(self.count) >= self.copies * self.room
        self.viewer = Viewer(behavior.observation_space, behavior.spec.space())
        self.statistics, self._lessons = scene.statistics[behavior.name], dict[str, int]()
        self.resets, self._has_masks = 0, False
        self._holders: list[tuple[int, int] | None] = [None] * self.count

    @property
    def agents(self) -> int:
        """The most that were seen at once, in all copies."""
        return max(1, self.behavior.most_agents)

    def place(self, slot: int) -> str:
        copy, agent = self._holders[slot] or (0, "?")
        return f"for the agent {agent}" + f" in copy {copy}" * (self.copies > 1)

    def reset(self, seed: int, episodes: int | None) -> View:
        """A game takes its seed only as it starts."""
        self._follow_lessons()
        self.statistics.take()  # Those of an evaluation are not for the log.
        self._scene.restart()
        self.resets, self.curriculum.wants_reset = self.resets + 1, False
        self._trains, self._steps = episodes is None, 0
        self._slots: dict[tuple[int, int], int] = {}
        self._vacant = list(reversed(range(self.copies * self.room)))
        self._decisions, self._asked_at = [0] * self.count, np.zeros(self.count, int)
        self.partial = self.guests
        """The slots whose agents were already in their episodes when they came."""
        leaves = self.viewer.observations.leaves
        self._sensors = [np.zeros((self.count, *(s.shape or ())), s.dtype) for s in leaves]
        self._take(self._scene.wait_for(self.behavior.name))
        self._read()
        return self._next

    def step(self, actions: Tree, active: Bool[np.ndarray, " envs"]) -> Outcome:
        slots, rows = self._asked
        for answers, given in zip(self._answers, self.behavior.spec.parts(actions), strict=True):
            answers[rows] = given[slots]
        if self._cursor == len(self._records.done):
            self._follow_lessons()
            self._scene.answer(self.behavior.name, self._answers)
            self._take(self._scene.wait_for(self.behavior.name))
        self._steps += 1
        if not self._trains and self._steps % 1000 == 0:
            self._check_waits()
        return self._read()

    def go_on(self) -> View:
        return self._next

    def _follow_lessons(self) -> None:
        if self._lessons is not self.curriculum.lessons:
            self._lessons = self.curriculum.lessons
            self._scene.set_parameters(self.curriculum.values)

    def _take(self, records: Records) -> None:
        spec, rows = self.behavior.spec, len(records.done)
        self._records, self._cursor = records, 0
        self._answers = Action(
            np.zeros((rows, spec.continuous)), np.zeros((rows, len(spec.branches)), int)
        )

    def _read(self) -> Outcome:
        """As many records as one step can hold: the outcomes of earlier decisions, and the
        decisions that are asked for now."""
        records, slot_of, decisions = self._records, self._slots, self._decisions
        ended, asked = dict[int, int](), dict[int, int]()  # From slots to their records.
        deciding, cut, late = set[tuple[int, int]](), list[int](), dict[int, bool]()
        guest = self.copies * self.room
        for row in range(self._cursor, len(records.done)):
            agent, done = records.agents[row], records.done[row]
            slot, whole = slot_of.get(agent), records.first[row]
            if agent in deciding or (slot is None and not self._vacant and guest == self.count):
                break
            self._cursor = row + 1
            if slot is not None:
                ended[slot] = row
                if done or decisions[slot] >= self._time_limit:
                    cut += [] if done else [slot]
                    self._vacant.append(slot_of.pop(agent))
                    slot, whole = None, True
            if done:
                continue
            if slot is None and self._vacant:
                slot = slot_of[agent] = self._vacant.pop()
                decisions[slot], late[slot] = 0, not whole
            elif slot is None:
                slot, guest = guest, guest + 1
            decisions[slot] += 1
            self._holders[slot], asked[slot] = agent, row
            deciding.add(agent)
        self._warn_of(bool(cut), crowded=guest > self.copies * self.room)
        outcome = self._outcome(*_indices(ended), cut)
        self._ask(_indices(asked), outcome.view if asked == ended else None, late)
        return outcome

    def _outcome(self, slots: np.ndarray, rows: np.ndarray, cut: list[int]) -> Outcome:
        records, reward = self._records, np.zeros(self.count)
        terminated, truncated, real = np.zeros((3, self.count), bool)
        reward[slots], real[slots] = records.reward[rows], True
        if any(records.done):
            done, timed_out = np.array(records.done)[rows], records.timed_out[rows]
            terminated[slots], truncated[slots] = done & ~timed_out, done & timed_out
        if cut:
            truncated[cut] = True
        return Outcome(self._shown(slots, rows), reward, terminated, truncated, real)

    def _ask(
        self, asked: tuple[np.ndarray, np.ndarray], same: View | None, late: dict[int, bool]
    ) -> None:
        self._asked, deciding = asked, np.zeros(self.count, bool)
        deciding[asked[0]], self._asked_at[asked[0]] = True, self._steps
        self._next = (same or self._shown(*asked))._replace(deciding=deciding)
        if late:
            self.partial = self.partial.copy()
            self.partial[list(late)] = list(late.values())

    def _shown(self, slots: np.ndarray, rows: np.ndarray) -> View:
        """These records in their slots. The other slots keep what they last showed."""
        records, mask = self._records, None
        self._sensors = [sensor.copy() for sensor in self._sensors]
        for shown, given in zip(self._sensors, records.sensors, strict=True):
            shown[slots] = given[rows]
        self._has_masks |= records.mask is not None
        if self._has_masks:
            mask = np.ones((self.count, sum(self.behavior.spec.branches)), bool)
            mask[slots] = True if records.mask is None else records.mask[rows]
        return View(self.viewer.observations.join(self._sensors), mask)

    def _warn_of(self, cut: bool, crowded: bool) -> None:
        name = self.behavior.name
        if cut:
            self._notices.warn(
                f"An episode of '{name}' had not ended after {self._time_limit:,} decisions, and "
                "was cut there, so its return is only that of those steps. For longer ones, raise "
                "env.default_time_limit. If the cut is meant, set the agent's Max Step."
            )
        if crowded:
            self._notices.warn(
                f"'{name}' now has more than {self.room} agents in a copy. The others "
                "act without memory, and their steps do not count. To follow more of them, pass "
                f"{set_flag('env.game.agents', 4 * self.room)}."
            )

    def _check_waits(self) -> None:
        """An evaluation would wait for ever for such an episode's end."""
        for agent, slot in self._slots.items():
            if self._steps - self._asked_at[slot] > LONGEST_WAIT:
                raise InputError(
                    f"the agent {agent[1]} has not decided for {LONGEST_WAIT:,} steps. Set its Max "
                    "Step, or end its episode."
                )


def joined(scene: Scene, name: str | None, notices: Notices) -> Behavior:
    """The named behaviour, once the game has shown it, or else the only one."""
    if name is None:
        name, *others = sorted(scene.behaviors)
        if others:
            raise InputError(
                f"{scene.name} has the behaviours {', '.join([name, *others])}, and this command "
                f"takes one. Choose it with {set_flag('behavior', name)}."
            )
    scene.join(name)
    if name not in scene.behaviors:
        shown = ", ".join(scene.behaviors)
        notices.note(f"Waiting for the behaviour '{name}'. So far the game has shown {shown}.")
        try:
            scene.wait_for(name)
        except Absent as error:
            raise Absent(f"In {scene.name}, {error}") from None
    return scene.behaviors[name]


def _room(behavior: Behavior, scene: Scene) -> int:
    """Agents may change their behaviour, so there is room for all in the scene. An empty slot costs
    as much to act in as a full one, which matters only with cameras."""
    own, all_ = (math.ceil(each.most_agents / scene.copies) for each in (behavior, scene))
    return max(all_, own + own // 4 + 1 if behavior.has_images else max(2 * own, FEWEST_SLOTS))


def _indices(rows: dict[int, int]) -> tuple[np.ndarray, np.ndarray]:
    return np.array(list(rows), int), np.array(list(rows.values()), int)
