import numpy as np
import pytest
import toys

import tutelage
from tutelage.config.text import read_yaml

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")

TINY = {"hidden": [8], "activation": "relu", "batch_size": 4}
PLAYING = TINY | {"warmup_steps": 4}


def bandit_log(episodes=30, steps=1, pays=lambda number: 1.0):
    rng = np.random.default_rng(0)
    return tutelage.Dataset(
        tutelage.Episode(
            rng.uniform(-1, 1, (steps + 1, 1)),
            rng.uniform(-1, 1, (steps, 1)),
            np.full(steps, pays(number)),
            terminated=True,
        )
        for number in range(episodes)
    )


def three_stages(**more):
    stages = [
        {"algo": "iql", "steps": 6, "learner": TINY},
        {"algo": "td3", "steps": 12, "envs": 2, "learner": PLAYING | {"critic_layer_norm": True}},
        {"algo": "sac", "steps": 8, "envs": 1, "learner": PLAYING},
    ]
    config = {"env": "toys:Bandit-v0", "data": bandit_log(), "stages": stages, "log_every": 2}
    return config | {"evaluation.episodes": 2} | more


def test_stages_run_in_turn_and_count_through():
    run = tutelage.train(three_stages())
    ends = {line["stage"]: (line["updates"], line["env_steps"]) for line in toys.log(run)}

    assert ends == {1: (6, 0), 2: (14, 12), 3: (18, 20)}
    assert (run.updates, run.env_steps) == (18, 20)
    assert len(toys.arrays(run)["replay.rows.reward"]) == 20
    written = read_yaml(run.path / "config.yaml")
    assert [stage["algo"] for stage in written["stages"]] == ["iql", "td3"]
    assert (written["algo"], written["steps"]) == ("sac", 20)
    assert toys.same_arrays(run, tutelage.train(run.path / "config.yaml"))


def test_the_policy_and_the_critics_carry_over():
    config = three_stages()
    config["stages"] = config["stages"][:2]
    run = tutelage.train(config, steps=2)  # It ends within the warm-up.
    first, last = tutelage.load(run, "stage-1"), tutelage.load(run)

    assert last.act([1.0]) == first.act([1.0])
    assert last.q_values([1.0], [0.5]) == pytest.approx(first.q_values([1.0], [0.5]))


@pytest.mark.parametrize(
    ("stage", "key", "at"), [(1, "updates", 3), (1, "updates", 6), (2, "env_steps", 6)]
)
def test_a_resume_goes_on_in_the_right_stage(stage, key, at):
    stopped = tutelage.train(
        three_stages(), callback=lambda line: line["stage"] == stage and line[key] >= at
    )
    assert stopped.stopped == "callback"
    assert tutelage.load(stopped).act([1.0]).shape == (1,)
    lines = []
    run = tutelage.resume(stopped, callback=lines.append)

    assert lines[0]["stage"] == stage + (at == 6 and stage == 1)
    assert (run.updates, run.env_steps) == (18, 20)
    assert tutelage.resume(run, steps=23).env_steps == 23


@pytest.mark.parametrize(
    ("stages", "more", "message"),
    [
        ([{"algo": "bc"}, {"algo": "dqn"}], {}, "DQN|dqn"),
        ([{"algo": "bc", "lerner": {}}, {"algo": "sac"}], {}, "Did you mean 'learner'"),
        ([{"algo": "sac"}, {"algo": "bc"}], {}, "the last stage must too"),
        ([{"steps": 5}, {"algo": "sac"}], {}, "Stage 1 needs a learner"),
        ([{"algo": "td3", "steps": 9}, {"algo": "sac"}], {"steps": 9}, "earlier stages take 9"),
        ([{"algo": "bc"}, {"algo": "sac", "learner": TINY}], {}, "policy to start from has"),
    ],
)
def test_what_a_later_stage_would_refuse_is_refused_at_once(here, stages, more, message):
    with pytest.raises(tutelage.InputError, match=message):
        tutelage.train(three_stages(**more) | {"stages": stages}, out="run")
    assert not (here / "run").exists()


def chosen(capfd, **given):
    """The algo of each stage, and what was said about it."""
    run = tutelage.train(**given, callback=lambda line: True, steps=200)
    written = read_yaml(run.path / "config.yaml")
    return (
        [stage["algo"] for stage in [*written["stages"], written]],
        written,
        capfd.readouterr().err,
    )


def test_with_no_algo_the_plan_follows_what_is_given(capfd):
    env, even = "toys:Bandit-v0", bandit_log(30, 200)
    uneven = bandit_log(30, 200, lambda number: 1.0 if number < 3 else 0.1)

    assert chosen(capfd, data=even)[0] == ["bc"]
    algos, _, said = chosen(capfd, data=uneven)
    assert algos == ["iql"] and "returns are uneven (38 on average, and 200 at best)" in said
    algos, written, said = chosen(capfd, data=even, env=env)
    assert algos == ["bc", "sac"] and "1. bc learns" in said and "only the critics learn" in said
    assert written["learner"]["demo_share"] == 0 and written["guard"]["episodes"] > 0
    algos, written, _ = chosen(capfd, data=uneven, env=env)
    assert algos == ["iql", "sac"] and written["learner"]["demo_share"] > 0
    assert chosen(capfd, data=even, env=env, settings={"explore.sigma": 0.1})[0] == ["bc", "td3"]
    _, written, _ = chosen(capfd, data=even, env=env, rewards={"env": {"weight": 0}})
    assert written["rewards"]["gail"]["weight"] == 1 and written["guard"]["by"] == "likeness"


def test_the_plan_gives_way_to_another_start():
    given = {"data": bandit_log(), "env": "toys:Bandit-v0", "steps": 8}
    scratch = tutelage.train({"stages": []}, **given)
    assert read_yaml(scratch.path / "config.yaml")["guard"] == {"episodes": 0}
    written = read_yaml(tutelage.train(init=scratch, **given).path / "config.yaml")
    assert (written["stages"], written["guard"]["episodes"]) == ([], 4)  # A run of 8 steps.


def test_streamed_rows_flow_through_replay():
    config = toys.small("td3", demo_share=1.0) | {"steps": 300, "log_every": 100}

    def rising(context):
        for number in range(10**6):
            yield tutelage.Episode([[1.0], [1.0]], [[0.0]], [float(number >= 10)], terminated=True)

    settings = {"data.shuffle_buffer": 10, "steps": 500}
    run = tutelage.train(config, data=rising, env="toys:Bandit-v0", settings=settings)
    values = [line["critic/value_mean"] for line in toys.log(run)]
    assert values[1] == pytest.approx(0, abs=0.1) and values[-1] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("algo", "learner"), [("td3", PLAYING), ("ppo", TINY | {"rollout_steps": 4, "epochs": 2})]
)
def test_a_held_actor_stays_the_clone_until_it_is_let_go(algo, learner):
    stages = [
        {"algo": "bc", "steps": 2, "learner": TINY},
        {"algo": algo, "envs": 1, "learner": learner | {"actor_hold": 8}},
    ]
    config = {"stages": stages, "data": bandit_log(), "env": "toys:Bandit-v0"}

    def action(checkpoint="last"):
        return tutelage.load("run", checkpoint).act(np.ones(1))

    assert 4 < tutelage.train(config, steps=12, out="run").updates - 2 <= 8
    assert action() == action("stage-1")
    tutelage.resume("run", steps=40)
    assert action() != action("stage-1")
