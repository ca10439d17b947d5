import sys

import numpy as np
import pygame
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage import InputError

ONE_EPISODE = "return left right left"


class Drawn(toys.Counter):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, action_space=None, render_mode=None, mask=None):
        super().__init__(action_space)
        self.render_mode, self.mask = render_mode, mask

    def reset(self, **keywords):
        return super().reset(**keywords)[0], {"action_mask": self.mask}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": self.mask}

    def render(self):
        return np.zeros((4, 6, 3), np.uint8) if self.render_mode else None


@pytest.fixture
def played(here, monkeypatch):
    """The actions that some keys record. `a` taps a key, `+a` holds it and `-a` lets it go."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")

    def play(script, env=Drawn, episodes=1, fps=0, kwargs=None, **more):
        words = script.split()

        def wait(milliseconds):
            word = words.pop(0)
            if word == "ctrl-c":
                raise KeyboardInterrupt
            if word == "close":
                return pygame.event.Event(pygame.QUIT)
            if word[0] not in "+-":
                words.insert(0, f"-{word}")
            kind = pygame.KEYUP if word[0] == "-" else pygame.KEYDOWN
            return pygame.event.Event(kind, key=pygame.key.key_code(word.lstrip("+-")))

        monkeypatch.setattr(pygame.event, "wait", wait)
        settings = {"env.kwargs": kwargs or {}}
        more |= {"episodes": episodes, "fps": fps, "settings": settings}
        tutelage.record(env=env, policy="keyboard", out="demos", **more)
        return [episode.actions.tolist() for episode in tutelage.read("demos")]

    return play


@pytest.mark.parametrize(
    ("space", "script", "actions"),
    [
        (spaces.Discrete(2), "left x right left", [0, 1, 0]),
        (spaces.Discrete(3, start=-1), "left x right", [-1, 0, 1]),
        (spaces.Discrete(5), "5 1 3", [4, 0, 2]),
        (spaces.MultiDiscrete([3, 2]), "+right down left", [[2, 0], [2, 1], [1, 0]]),
        (spaces.MultiBinary(2), "+right left -right x", [[0, 1], [1, 1], [0, 0]]),
        (spaces.Box(-2, 2, (2,)), "+left up -left x", [[-2, 0], [-2, 2], [0, 0]]),
        (spaces.Box(10, 30, (1,)), "left x right", [[10], [20], [30]]),
        (spaces.Box(-np.inf, np.inf, (1,)), "left x right", [[-1], [0], [1]]),
    ],
)
def test_default_keys(space, script, actions, played):
    assert played(f"left return {script} return", kwargs={"action_space": space}) == [actions]


def test_chosen_keys(played):
    three = {"action_space": spaces.Discrete(3)}
    script = "return +a space -a x return"
    assert played(script, kwargs=three, keys="A, a+space, none") == [[0, 1, 2]]


def test_the_environments_own_keys_are_used(played):
    class Own(Drawn):
        def get_keys_to_action(self):
            return {(): 0, (276,): 1, (ord("q"),): 2, ("w", "q"): 3}

    script = "return left +q w return"
    assert played(script, Own, kwargs={"action_space": spaces.Discrete(4)}) == [[1, 2, 3]]


def test_a_held_key_goes_on_and_time_passes_without_one(played):
    short = {"max_episode_steps": 4}
    assert played("return return", "MountainCar-v0", fps=10_000, kwargs=short) == [[1] * 4]
    assert played("+right return return", fps=10_000, force=True) == [[1] * 3]


def test_a_forbidden_choice_is_never_made(played):
    kwargs = {"action_space": spaces.Discrete(3), "mask": [1, 0, 0]}
    assert played("return right x left right left left return", kwargs=kwargs) == [[0, 0, 0]]


@pytest.mark.parametrize(
    ("episodes", "script", "kept"),
    [
        (2, f"return left left left backspace {ONE_EPISODE} {ONE_EPISODE} return", 2),
        (1, f"return left left left backspace {ONE_EPISODE} return", 1),
        (1, f"backspace return left backspace {ONE_EPISODE} return", 1),
        (3, f"{ONE_EPISODE} return left escape", 1),
        (3, f"{ONE_EPISODE} {ONE_EPISODE} close", 2),
        (3, f"{ONE_EPISODE} return left left left backspace escape", 1),
    ],
)
def test_discarding_and_quitting(episodes, script, kept, played):
    assert played(script, episodes=episodes) == [[0, 1, 0]] * kept


def test_an_interruption_keeps_what_was_finished(played):
    with pytest.raises(KeyboardInterrupt):
        played(f"{ONE_EPISODE} return left ctrl-c", episodes=2)
    assert len(tutelage.read("demos")) == 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "no episodes to write"),
        ({"env": toys.Counter}, "draws no frames"),
        ({"env": lambda: Drawn()}, "take the keyword render_mode"),
        ({"keys": "a"}, "needs 2 keys.*action = 0; action = 1"),
        ({"keys": "a,lefft"}, "'lefft', which is not a key"),
        ({"keys": "a,"}, "'', which is not a key"),
        ({"keys": "a,a"}, "one key to both"),
        ({"keys": "a,escape"}, "discards or quits"),
        ({"fps": -1}, "cannot be -1"),
        ({"kwargs": {"action_space": spaces.Box(-1, 1, (30,))}}, "too many to play"),
    ],
)
def test_what_cannot_be_played_is_refused(keywords, message, played, here):
    with pytest.raises(InputError, match=message):
        played("escape", **keywords)
    assert not any(here.iterdir())


def test_no_display_is_an_error(played, monkeypatch):
    monkeypatch.setattr(pygame.display, "get_driver", lambda: "offscreen")
    with pytest.raises(InputError, match="needs a display"):
        played("")


def test_a_missing_pygame_gives_its_install_line(played, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    for module in ("window", "play"):
        monkeypatch.delitem(sys.modules, f"tutelage.envs.keyboard.{module}", raising=False)
    with pytest.raises(InputError, match=r"pip install .*keyboard"):
        played("")


def test_keys_are_for_the_keyboard_alone(here):
    with pytest.raises(InputError, match="for --policy keyboard"):
        tutelage.record(env="CartPole-v1", policy="random", episodes=1, out="demos", fps=5)
