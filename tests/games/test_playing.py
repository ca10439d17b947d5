"""Evaluating and recording in a game: every record reaches the right agent's episode."""

from pathlib import Path

import numpy as np
import pytest
import stand_ins
from gymnasium import spaces
from stand_ins import follow_the_sign

import tutelage
from tutelage import InputError

PROBE = {"name": "Probe", "branches": [3]}
SIGN, ID, ACTED, LAST = range(4)


def recorded(build, policy="random", episodes=30, **settings):
    tutelage.record(env=build.env, policy=policy, episodes=episodes, out="log", settings=settings)
    return tutelage.read("log")


def assert_whole(episode):
    """One agent, from its first step to its last, with the actions that it was given."""
    seen = episode.observations
    assert len(set(seen[:, ID])) == 1 and seen[0, ACTED] == 0
    assert seen[1:, LAST].tolist() == episode.actions.tolist()


def test_agents_that_decide_at_their_own_times_leave_and_return(game):
    scene = {"agents": 7, "periods": [1, 2, 3], "teams": 2, "lives": 2, "away": 5, "stagger": 2}
    build = game(PROBE | scene | {"max_step": 10, "ends_at": 9, "masks": True, "group_reward": 0.5})
    episodes = recorded(build)
    assert len(episodes) == 30 and len({e.observations[0, ID] for e in episodes}) > 7
    for episode in episodes:
        assert_whole(episode)
        acted = np.diff(episode.observations[:, ACTED])
        assert episode.terminated == (acted.sum() == 9) != episode.truncated
        assert ((episode.rewards >= 0.5 * acted) & (episode.rewards <= 1.5 * acted)).all()
        allowed = episode.action_masks[:-1]
        assert (allowed[:, 0] == (episode.observations[:-1, SIGN] < 0)).all()
    assert {3, 5, 9} <= set(map(len, episodes))


def test_a_function_earns_what_the_game_counts(game):
    build = game(PROBE | {"agents": 3})
    assert tutelage.evaluate(follow_the_sign, env=build.env, episodes=5).returns == (10,) * 5
    assert tutelage.evaluate("random", env=build.env).return_mean < 6
    assert [event["seed"] for event in build.events("greeted")] == [1000, 1000]
    assert {event["value"] for event in build.events("time_scale")} == {20}
    assert len(build.events("quit")) == 2  # It was asked to, and not killed.


def test_agents_beyond_the_slots_still_act_and_do_not_count(game, capfd):
    build = game(PROBE | {"agents": 9})
    episodes = recorded(build, follow_the_sign, episodes=6, **{"env.game.agents": 2})
    for episode in episodes:
        assert_whole(episode)
    assert [e.rewards.sum() for e in episodes] == [10] * 6
    assert [event["earned"] for event in build.events("episode")[-9:]] == [10] * 9
    assert "--set env.game.agents=8" in capfd.readouterr().err


def test_an_episode_without_an_end_is_cut_at_the_time_limit(game):
    build = game(PROBE | {"max_step": 10**9})
    episodes = recorded(build, episodes=2, **{"env.default_time_limit": 7})
    assert [(len(e), e.truncated) for e in episodes] == [(7, True)] * 2


@pytest.mark.parametrize(
    "options",
    [
        {"branches": [3]},
        {"branches": [2, 3], "continuous": 2, "picture": [3, 20, 24]},
        {"continuous": 1, "picture": [5, 16, 16], "buffer": [4, 2]},
    ],
)
def test_the_spaces_are_those_of_its_demo(options, game):
    build = game({"name": "Probe"} | options)
    build.record("a.demo", episodes=2)
    live, demo = recorded(build, episodes=1), tutelage.read("a.demo")
    assert (live.observation_space, live.action_space) == (
        demo.observation_space,
        demo.action_space,
    )
    if "picture" in options:
        pixels, vector = live[0].observations[:2]
        assert (pixels.reshape(11, -1) == 128 + 100 * vector[:, :1]).all()
    else:
        assert live.action_space == spaces.Discrete(3)


def test_a_message_above_four_mebibytes_passes_and_one_above_the_limit_does_not(game, monkeypatch):
    build = game(PROBE | {"floats": 1_100_000, "max_step": 1})
    monkeypatch.setattr("tutelage.envs.unity.scene.SETTLED", 1)
    assert tutelage.evaluate(follow_the_sign, env=build.env, episodes=1).returns == (1,)
    monkeypatch.setattr("tutelage.envs.unity.connection.MAX_MESSAGE_BYTES", 2**22)
    with pytest.raises(InputError, match="sent 4 MiB at once, and the limit is 4 MiB"):
        tutelage.evaluate("random", env=build.env)


def test_no_graphics_is_passed_on_and_refused_with_a_camera_but_not_with_a_grid(game, cli):
    command = "evaluate", "random", "--episodes", 1, "--no-graphics", "--env"
    camera = game(PROBE | {"picture": [3, 16, 16]})
    refused = cli(*command, camera.env)
    assert refused.status == 2 and "the camera CameraSensor" in refused.err
    grid = game(PROBE | {"picture": [3, 16, 16], "sensor": "GridSensor-OneHot"}, name="Grid")
    assert cli(*command, grid.env).status == 0
    assert {"-nographics", "-batchmode"} < set(grid.events("started")[0]["arguments"])
    assert "for a Unity game" in cli(*command, "CartPole-v1").err


def test_one_of_several_behaviours_must_be_chosen(game, capfd):
    build = game(PROBE, {"name": "Other", "branches": [2], "masks": True})
    with pytest.raises(InputError, match=r"Other, Probe.*--set behavior=Other"):
        tutelage.evaluate("random", env=build.env)
    chosen = {"behavior": "Probe"}
    assert tutelage.evaluate(follow_the_sign, env=build.env, settings=chosen).return_mean == 10
    assert "'Other', so its agents stand still" in capfd.readouterr().err
    with pytest.raises(InputError, match=r"'Prob' asks for a decision.*has shown Other, Probe"):
        settings = {"behavior": "Prob", "env.game.timeout": 4}
        tutelage.evaluate("random", env=build.env, settings=settings)


def test_the_editor_is_waited_for_and_asked_to_leave_play(game, cli):
    build, port = game(PROBE), stand_ins.free_port()
    playing = build.editor(port)
    policy, flags = "stand_ins:follow_the_sign", ("--set", f"env.game.port={port}", "--json")
    result = cli("evaluate", policy, "--env", "unity://editor", *flags)
    playing.join()
    assert result.json["return_mean"] == 10 and "Press Play" in result.err
    assert len(build.events("quit")) == 1


@pytest.mark.skipif(not Path("/proc/net/tcp6").exists(), reason="It reads Linux's sockets.")
def test_it_listens_on_loopback_only(game):
    port, found = stand_ins.free_port(), set()

    def policy(_):
        for table in ("tcp", "tcp6"):
            rows = [line.split() for line in Path("/proc/net", table).read_text().splitlines()]
            found.update(r[1] for r in rows if r[3] == "0A" and r[1].endswith(f":{port:04X}"))
        return 0

    tutelage.evaluate(policy, env=game(PROBE).env, episodes=1, settings={"env.game.port": port})
    loopback = {"0100007F", "0000000000000000FFFF00000100007F", f"{'0' * 24}01000000"}
    assert found and {address.partition(":")[0] for address in found} <= loopback
