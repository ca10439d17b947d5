"""A model that carries its own state acts as `Policy.act` does, through whole episodes."""

import functools
import json

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
import toys
import untrained
from gymnasium import spaces

import tutelage
from tutelage import InputError, Policy, RunError
from tutelage.core import tree
from tutelage.core.batch import Action
from tutelage.exporting import parity, stepping
from tutelage.exporting.graph import Graph
from tutelage.exporting.unity_operators import UnityGraph
from tutelage.nets.acting import Greedy

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")

STEPS = 9
VECTOR, UNIT, CHOICE = spaces.Box(-1, 1, (3,)), spaces.Box(-1, 1, (2,)), spaces.Discrete(5, start=2)
OPEN = spaces.Box(np.array([10, 0, -np.inf], "f"), np.array([30, np.inf, np.inf], "f"))
MIXED = spaces.Dict(fire=spaces.MultiDiscrete([2, 3], start=[1, -1]), move=UNIT)
KEYED = spaces.Dict(state=VECTOR, gear=spaces.Discrete(3, start=4), nothing=spaces.Box(0, 1, (0,)))
GRU = {"memory": "gru", "memory_size": 5}
CASES = {
    "gru": (VECTOR, UNIT, GRU, {}),
    "lstm": (KEYED, CHOICE, {"memory": "lstm", "memory_size": 4}, {"layers": ((8,), "elu", True)}),
    "window": (KEYED, OPEN, {"window": 3}, {"layers": ((8,), "relu")}),
    "past actions": (VECTOR, MIXED, {"past_actions": 2}, {}),
    "chunk": (VECTOR, MIXED, {"chunk": 4, "execute": 3}, {}),
    "flow": (VECTOR, UNIT, {"chunk": 3, "execute": 2, "head": "flow", "past_actions": 1}, {}),
    "max_step": (VECTOR, OPEN, {"max_step": (0.5, 0.1, 0.2)}, {}),
    "image": (spaces.Tuple([toys.IMAGE, VECTOR]), UNIT, {"window": 2, **GRU}, {}),
    "trunk": (VECTOR, UNIT, GRU, {"trunk": functools.partial(toys.Trunk, width=5)}),
    "everything": (
        KEYED,
        MIXED,
        {"window": 2, "past_actions": True, "chunk": 2, "max_step": (0.3, 0.3), **GRU},
        {},
    ),
}

# The operators of the models that ML-Agents exports.
UNITY = (
    "Add Sub Mul Div Exp Log Clip Concat Constant Identity Gemm Conv LSTM Sigmoid LeakyRelu "
    "Softmax Slice Reshape Squeeze Transpose RandomNormalLike Multinomial ArgMax"
)


def policy_of(name):
    """With large weights on past actions and on the memory, so that a wrong state shows."""
    observations, actions, form, more = CASES[name]
    trained = untrained.policy(observations, actions, form=form, **more)
    actor = trained.networks.actor
    weight = np.array(actor.body.linear[0].weight)
    weight[actor.trunk.width :] *= 4
    actor = eqx.tree_at(lambda a: a.body.linear[0].weight, actor, weight)
    return trained._replace(networks=trained.networks._replace(actor=actor))


def metadata():
    return {each.key: json.loads(each.value) for each in onnx.load("policy.onnx").metadata_props}


def flat(action):
    return np.concatenate([np.ravel(leaf) for leaf in tree.leaves(action)])


def in_python(trained, seen, applied=(None,) * STEPS):
    policy = Policy(trained)
    pairs = zip(seen, applied, strict=True)
    return np.array([flat(policy.act(obs, previous_action=action)) for obs, action in pairs])


def play(trained, facts, run, seen, applied=(None,) * STEPS, forget=False):
    """An episode of the plain model, with the noise of a policy's first episode."""
    stored, form, rng = metadata(), trained.blueprint.form, np.random.default_rng([0, 15])
    state, actions = np.zeros((1, facts["state_size"]), "f"), []

    def named(names, values):
        pairs = zip(tree.leaves(names), tree.leaves(values), strict=True)
        return {name: np.asarray(x, facts["inputs"][name]["dtype"])[None] for name, x in pairs}

    for step, (obs, previous) in enumerate(zip(seen, applied, strict=True)):
        inputs = named(as_tree(stored["inputs"]), obs) | {stored["state_input"]: state}
        if previous is not None:
            inputs |= named(as_tree(stored["previous_action_inputs"]), previous)
        if form.head == "flow" and step % form.actions_taken == 0:
            inputs |= named("noise", rng.standard_normal(facts["inputs"]["noise"]["shape"][1:]))
        found = run(**inputs)
        state = state if forget else found[stored["state_output"]]
        actions.append(flat(tuple(found[n] for n in tree.leaves(as_tree(stored["outputs"])))))
    return np.array(actions)


def as_tree(names):
    return tuple(names) if isinstance(names, list) else names


@pytest.mark.parametrize("name", CASES)
def test_the_plain_model_acts_as_in_python(name):
    trained, (observations, actions, *_) = policy_of(name), CASES[name]
    facts, run = untrained.export(trained, stateful=True)
    assert facts["difference"] < 1e-4 and not facts["warnings"]
    assert facts["state_size"] == metadata()["state_size"] == trained.blueprint.step.initial(1).size
    seen = untrained.samples(observations, STEPS)
    alone = in_python(trained, seen)
    np.testing.assert_allclose(play(trained, facts, run, seen), alone, rtol=0, atol=1e-4)
    # The control: a program that does not carry the state acts otherwise.
    assert np.abs(play(trained, facts, run, seen, forget=True) - alone).max() > 0.02

    # Another controller acts before the first step, and at two of every three after it.
    applied = [a if n % 3 < 2 else None for n, a in enumerate(untrained.samples(actions, STEPS))]
    told = in_python(trained, seen, applied)
    np.testing.assert_allclose(play(trained, facts, run, seen, applied), told, rtol=0, atol=1e-4)
    assert (np.abs(told - alone).max() > 0.02) == trained.blueprint.form.follows_actions


def play_in_unity(trained, facts, run, seen, forget=False):
    codec, memory, actions = trained.blueprint.actions, np.zeros((1, 1, facts["state_size"])), []
    for obs in seen:
        inputs = {"recurrent_in": memory}
        for number, leaf in enumerate(map(np.asarray, tree.leaves(obs))):
            leaf = leaf.transpose(2, 0, 1) / 255 if leaf.ndim == 3 else np.atleast_1d(leaf)
            inputs[f"obs_{number}"] = leaf[None]
        if codec.branches:
            inputs["action_masks"] = np.ones((1, sum(codec.branches)))
        found = run(**{name: x.astype("f") for name, x in inputs.items()})
        memory = memory if forget else found["recurrent_out"]
        x = found.get("deterministic_continuous_actions", np.zeros((1, 0)))
        choices = found.get("deterministic_discrete_actions", np.zeros((1, 0), int))
        x = np.where(codec.bounded, codec.centre + codec.scale * x, x)
        actions.append(flat(codec.assemble(Action(x, choices + codec.starts))))
    return np.array(actions)


@pytest.mark.parametrize("name", CASES)
def test_the_unity_model_acts_as_in_python_with_unitys_operators(name, monkeypatch):
    trained = policy_of(name)
    facts, run = untrained.export(trained, "unity")
    model, size = onnx.load("policy.onnx"), facts["state_size"]
    assert {node.op_type for node in model.graph.node} <= set(UNITY.split())
    port = {"shape": ["batch", 1, size], "dtype": "float32"}
    assert facts["inputs"]["recurrent_in"] == facts["outputs"]["recurrent_out"] == port
    assert all(
        n.startswith("obs_") or n in ("recurrent_in", "action_masks") for n in facts["inputs"]
    )
    (stored,) = (each for each in model.graph.initializer if each.name == "memory_size")
    assert onnx.numpy_helper.to_array(stored).tolist() == [size]

    # The deterministic outputs are those of zero noise.
    noise = Greedy._noise
    monkeypatch.setattr(Greedy, "_noise", lambda *arguments: 0 * noise(*arguments))
    seen = untrained.samples(CASES[name][0], STEPS)
    expected = in_python(trained, seen)
    np.testing.assert_allclose(
        play_in_unity(trained, facts, run, seen), expected, rtol=0, atol=1e-4
    )
    assert np.abs(play_in_unity(trained, facts, run, seen, forget=True) - expected).max() > 0.02


def test_in_unity_a_flow_head_keeps_to_the_chunk_that_it_drew():
    trained = untrained.policy(VECTOR, OPEN, form={"chunk": 2, "head": "flow"})
    facts, run = untrained.export(trained, "unity")
    assert facts["state_size"] == 2 * trained.blueprint.step.initial(1).size
    obs, memory = np.zeros((40, 3), "f"), np.zeros((40, 1, facts["state_size"]), "f")
    memory = run(obs_0=obs, recurrent_in=memory)["recurrent_out"]
    once, again = (run(obs_0=obs + n, recurrent_in=memory) for n in (0, 1))
    assert once["continuous_actions"].tolist() == again["continuous_actions"].tolist()
    assert once["continuous_actions"].std(axis=0).max() > 0.1
    assert once["deterministic_continuous_actions"].std(axis=0).max() < 1e-5


def test_unity_is_warned_of_ignored_masks_and_of_a_trunks_other_operators():
    class Waves(eqx.Module):
        def __call__(self, obs):
            return jnp.sin(obs)

    trained = untrained.policy(VECTOR, spaces.Discrete(2), form={"chunk": 2}, trunk=Waves())
    masks, operators = untrained.export(trained, "unity")[0]["warnings"]
    assert "ignores action_masks" in masks and "lack: Sin." in operators


def test_an_argmax_in_unitys_operators_takes_the_first_of_equal_scores():
    g = UnityGraph("scores", 5)
    g.output("best", g.argmax_as_float(g.memory))
    scores = np.array([[0, 2, 2, 1, 2], [-1e9] * 5, [0, 0, 0, 0, 1e-20], [-1e9, -3, 1, 1.0001, 0]])
    runtime = parity.session(g.model({}).SerializeToString())
    assert runtime.run(None, {"scores": scores[:, None].astype("f")})[0].tolist() == [
        [1],
        [0],
        [4],
        [3],
    ]


def test_the_state_is_required_and_the_rest_has_defaults_for_any_batch():
    trained = untrained.policy(VECTOR, MIXED, form={"past_actions": 1, "head": "flow"})
    facts, run = untrained.export(trained)
    optional = ["action_mask", "noise", "previous_action_fire", "previous_action_move"]
    assert list(facts["inputs"]) == ["obs", "state", *optional]
    assert facts["optional_inputs"] == optional
    assert list(facts["outputs"]) == ["action_fire", "action_move", "next_state"]
    obs = np.array(untrained.samples(VECTOR, 7))
    with pytest.raises(ValueError, match=r"\['state'\]"):
        run(obs=obs)

    first = run(obs=obs, state=np.zeros((7, facts["state_size"]), "f"))
    state, fire, move = first["next_state"], first["action_fire"], first["action_move"]
    expected = run(
        obs=obs,
        state=state,
        noise=np.zeros((7, 2), "f"),
        previous_action_fire=fire,
        previous_action_move=move,
    )
    for rows in (1, 3, 7, 1):
        for name, x in run(obs=obs[:rows], state=state[:rows]).items():
            np.testing.assert_allclose(x, expected[name][:rows], atol=1e-5)

    # A part that is left out, or is NaN in some row, is the policy's own.
    other = np.where(np.arange(7)[:, None] < 4, -move, np.nan).astype("f")
    part = run(obs=obs, state=state, previous_action_move=other)["action_move"]
    whole = run(obs=obs, state=state, previous_action_fire=fire, previous_action_move=-move)
    np.testing.assert_allclose(part[:4], whole["action_move"][:4], atol=1e-5)
    np.testing.assert_allclose(part[4:], expected["action_move"][4:], atol=1e-5)
    assert np.abs(part[:4] - expected["action_move"][:4]).max() > 0.01


def test_an_observation_keeps_its_keys():
    keys = ["next_state", "noise", "previous_action", "state", "state_"]
    form = {"max_step": (0.1, 0.1), "head": "flow"}
    facts, _ = untrained.export(
        untrained.policy(spaces.Dict(dict.fromkeys(keys, UNIT)), UNIT, form=form)
    )
    assert list(facts["inputs"]) == [*keys, "state__", "noise_", "previous_action_"]
    assert list(facts["outputs"]) == ["action", "next_state_"]
    stored = metadata()
    assert (stored["state_input"], stored["noise_input"]) == ("state__", "noise_")


def test_masks_hold_and_the_masked_choice_is_remembered():
    observations = spaces.Dict(action_mask=spaces.MultiBinary(5), seen=VECTOR)
    trained = untrained.policy(observations, CHOICE, form={"past_actions": 1, **GRU})
    (facts, run), policy = untrained.export(trained), Policy(trained)
    state, hands = np.zeros((1, facts["state_size"]), "f"), np.eye(5, dtype=bool)
    for step, seen in enumerate(untrained.samples(VECTOR, 10)):
        held, given = hands[step % 5] | hands[step % 3], ~hands[step % 5] if step % 2 else None
        more = {} if given is None else {"action_mask": given[None]}
        found = run(action_mask_=held[None].astype("f"), seen=seen[None], state=state, **more)
        (action,), state = found["action"], found["next_state"]
        assert action == policy.act({"action_mask": held, "seen": seen}, given)
        assert (held if given is None else given)[action - 2]


@pytest.mark.parametrize("name", ["branches", "binary", "matrices", "scalars"])
def test_other_spaces_pass_the_check(name):
    form = {"window": 2, "past_actions": 1, "chunk": 2}
    facts, _ = untrained.export(untrained.policy(*toys.SPACES[name], form=form))
    assert facts["inputs"]["previous_action"] == facts["outputs"]["action"]


def test_a_previous_action_far_from_zero_loses_no_digits():
    actions = spaces.Box(1000.0, 1000.1, (1,), np.float64)
    untrained.export(untrained.policy(VECTOR, actions, form={"past_actions": 1}))


@pytest.mark.parametrize(
    ("form", "target", "asked", "expected"),
    [
        ({"window": 2, "chunk": 2, "head": "flow"}, "plain", None, False),
        ({"head": "flow"}, "unity", None, False),
        ({"chunk": 2, "execute": 2}, "plain", None, True),
        ({"chunk": 3, "execute": 2}, "plain", False, False),
        ({}, "plain", True, True),
    ],
)
def test_the_settings_choose_the_form(form, target, asked, expected):
    facts, _ = untrained.export(untrained.policy(VECTOR, UNIT, form=form), target, asked)
    assert ("state" in facts["inputs"]) == bool(facts["state_size"]) == expected
    if target == "plain" and not expected:
        assert facts["outputs"]["action"]["shape"] == ["batch", form["chunk"], 2]


@pytest.mark.parametrize(
    ("form", "target"),
    [
        ({"memory": "gru"}, "plain"),
        ({"past_actions": 1}, "plain"),
        ({"max_step": (1, 1)}, "plain"),
        ({"window": 3}, "unity"),
        ({"chunk": 4}, "unity"),
    ],
)
def test_a_form_that_does_not_exist_is_refused_by_its_setting(form, target, here):
    with pytest.raises(InputError, match=f"policy.{next(iter(form))}.*Leave out --no-stateful"):
        untrained.export(untrained.policy(VECTOR, UNIT, form=form), target, stateful=False)
    assert not any(here.iterdir())


def stuck(step):
    return lambda g, trained, carry, *more: step(g, trained, carry, *more)._replace(carry=carry)


def deaf(step):
    return lambda g, trained, carry, obs, _, *more: step(g, trained, carry, obs, None, *more)


def worst(argmax):
    return lambda g, x: argmax(g, g.affine(x, -1, 0))


@pytest.mark.parametrize(
    ("owner", "name", "fault", "message"),
    [
        (stepping, "step", stuck, "next state that differs"),
        (stepping, "step", deaf, "other actions than Python|differs from Python"),
        (Graph, "argmax", worst, "chooses other actions"),
    ],
)
def test_a_wrong_step_is_caught(owner, name, fault, message, monkeypatch, here):
    monkeypatch.setattr(owner, name, fault(getattr(owner, name)))
    with pytest.raises(RunError, match=message):
        untrained.export(policy_of("past actions"))
    assert not any(here.iterdir())


def test_a_tie_that_falls_otherwise_is_no_fault(monkeypatch):
    """All choices tie. Python takes the first, and this graph takes and queues the last."""
    trained = untrained.policy(VECTOR, CHOICE, form={"past_actions": 1, "chunk": 3, "execute": 2})
    actor = untrained.with_head(trained.networks.actor, lambda w: 0 * w)
    argmax = Graph.argmax
    monkeypatch.setattr(
        Graph, "argmax", lambda g, x: argmax(g, g.affine(x, 1, 1e-6 * np.arange(5)))
    )
    facts, run = untrained.export(trained._replace(networks=trained.networks._replace(actor=actor)))
    found = run(obs=np.zeros((1, 3), "f"), state=np.zeros((1, facts["state_size"]), "f"))
    assert found["action"].tolist() == [6]


def test_a_trained_run_is_exported_from_the_command_line(cli):
    form = {"memory": "gru", "memory_size": 4, "sequence_length": 4, "max_step": 0.05}
    run = tutelage.train(
        algo="bc", data=toys.linear(), steps=5, out="run", settings={"policy": form}
    )
    refused = cli("export", "run", "--out", "policy.onnx", "--no-stateful")
    assert refused.status == 2 and refused.err.count("\n") == 1
    assert "policy.memory=gru" in refused.err and "policy.max_step" in refused.err
    printed = cli("export", "run", "--out", "policy.onnx").out
    assert "next_state" in printed and ", optional" in printed
    model, policy = untrained.opened(), tutelage.load(run)
    state = np.zeros((1, metadata()["state_size"]), "f")
    for obs in toys.linear()[0].observations.astype("f"):
        found = model(obs=obs[None], state=state)
        state = found["next_state"]
        np.testing.assert_allclose(found["action"][0], policy.act(obs), rtol=0, atol=1e-4)
    with pytest.raises(InputError, match="Give True or False"):
        tutelage.export(run, out="other.onnx", stateful="no")
