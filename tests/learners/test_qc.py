"""Critics that pick among a frozen flow's chunks."""

import gymnasium
import jax
import numpy as np
import people
import pytest
import toys

import tutelage
from tutelage.store.checkpoints import Checkpoint

SMALL = {"critic_hidden": [32, 32], "actor_hold": 200, "warmup_steps": 300, "batch_size": 64}


class LeftOnly(gymnasium.Wrapper):
    """Only one of the two ways that the script shows leads anywhere."""

    def __init__(self, kind):
        super().__init__(people.Detour(kind))

    def step(self, action):
        obs, reward, *ends, info = super().step(action)
        passed = info["is_success"] and obs[0] < 0
        return obs, reward * passed, *ends, {"is_success": passed}


@pytest.fixture(scope="module", params=["continuous", "mixed"])
def runs(request, tmp_path_factory):
    folder, kind = tmp_path_factory.mktemp("qc"), request.param
    common = {"env": lambda: LeftOnly(kind), "quiet": True}
    sized = {"policy": {"chunk": 8, "execute": 4}, "learner": {"width": 64, "blocks": 1}}
    clone = tutelage.train(
        sized | {"algo": "flow", "data": people.detours(kind), "tuning.episodes": 0},
        steps=1500,
        out=folder / "clone",
        **common,
    )
    config = {"init": clone, "learner": SMALL, "evaluation.verdict_episodes": 40}
    return clone, tutelage.train(config, steps=8000, out=folder / "better", **common), common["env"]


def test_it_learns_which_of_the_shown_ways_is_right_and_leaves_the_flow_alone(runs):
    clone, better, _ = runs
    found = better.improvement
    assert found.start < 0.75 and found.end > 0.9 and found.verdict == "better"
    flows = [Checkpoint.find(run.path).policy().networks.actor.flow for run in (clone, better)]
    assert all(map(np.allclose, *map(jax.tree.leaves, flows)))


def test_it_loads_and_resumes(runs):
    _, better, env = runs
    assert tutelage.evaluate(tutelage.load(better), env=env).success_rate > 0.9
    longer = tutelage.resume(better, steps=8400, settings={"env": env})
    assert longer.env_steps == 8400 and longer.improvement.end > 0.9


def test_a_run_that_starts_from_it_keeps_its_critics_though_the_data_has_no_rewards(runs, here):
    _, better, env = runs
    data = people.idling(people.detours("continuous"), 0) if env().env.kind != "mixed" else None
    run = tutelage.train(init=better, env=env, data=data, steps=100)
    assert run.evaluation.success_rate >= 0.8 and run.improvement.interval == (0, 0)


def test_the_exported_model_picks_too_even_without_noise(runs, here):
    from tutelage.exporting import parity

    _, better, make = runs
    for options in ({"stateful": False}, {"target": "unity"}, {}):
        facts = tutelage.export(better, out="policy.onnx", force=True, **options)
    model, env = parity.session((here / "policy.onnx").read_bytes()), make()
    names = [port.name for port in model.get_outputs()]
    obs, state = env.reset()[0], np.zeros((1, facts["inputs"]["state"]["shape"][1]), "f")
    for _ in range(people.STEPS):
        *action, state = (x[0] for x in model.run(names, {"obs": obs[None], "state": state}))
        action = dict(zip(env.action_space, action, strict=True)) if action[1:] else action[0]
        (obs, *_, info), state = env.step(action), state[None]
    assert info["is_success"]


def test_an_untrained_picker_acts_as_its_flow_does(runs, here):
    clone, _, env = runs
    brief = {"init": clone, "env": env, "learner": SMALL, "guard.careful": True}
    run = tutelage.train(brief, steps=400)
    assert tutelage.evaluate(run, env=env) == tutelage.evaluate(clone, env=env)
    assert run.improvement.interval == (0, 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"losses": {"cloning": {}}}, "keeps the flow policy frozen"),
        ({"explore": "gaussian"}, "own noise"),
        ({"tuning.execute": [2, 4]}, "Leave `tuning` out"),
    ],
)
def test_what_would_do_nothing_is_refused(runs, settings, message, here):
    clone, _, env = runs
    with pytest.raises(tutelage.InputError, match=message):
        tutelage.train(settings, init=clone, env=env, data=people.detours(env().env.kind))


def test_it_needs_a_flow_and_keeps_its_execute(runs, here):
    with pytest.raises(tutelage.InputError, match=r"--data.*--init"):
        tutelage.train(algo="qc", env="toys:Bandit-v0")
    with pytest.raises(tutelage.InputError, match=r"policy\.execute"):
        tutelage.train({"policy.execute": 8}, init=runs[1], env=runs[2])


def test_from_data_it_clones_first_and_resumes_in_either_stage(here, quick_compiling):
    config = {"algo": "qc", "data": people.detours("discrete"), "learner": SMALL, "steps": 600}
    env = {"env": lambda: people.Detour("discrete")}
    stopped = tutelage.train(config | env, callback=lambda line: True)
    assert (stopped.env_steps, stopped.improvement) == (0, None)
    run = tutelage.resume(stopped, settings=env)
    assert run.env_steps == 600 and {line["stage"] for line in toys.log(run)} == {1, 2}
    assert run.improvement.start > 0.5
