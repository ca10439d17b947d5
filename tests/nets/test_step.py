"""The policy's step and its recurrent cells, against values worked out apart from them."""

import dataclasses

import equinox as eqx
import jax
import numpy as np
import pytest
import toys
from gymnasium.spaces import Box, Dict, Discrete

import tutelage
from tutelage.buffers.demonstrations import tabulate
from tutelage.core.form import Form
from tutelage.judge import agreement
from tutelage.nets.layers import Layers
from tutelage.nets.memory import Memory
from tutelage.nets.normalizer import Statistics
from tutelage.nets.policy import Policy
from tutelage.nets.trained import Networks, Trained
from tutelage.parts.table import standardize

SEEN = np.random.default_rng(0).normal(size=(9, 2)).astype(np.float32)
VALVE = Box(0, 100, (1,))


def trained(actions=VALVE, **form):
    """With random weights that are large enough for every input to matter."""
    blueprint = dataclasses.replace(toys.blueprint(Box(-9, 9, (2,)), actions), form=Form(**form))
    actor = blueprint.actor(Layers((16,), "tanh"), np.random.default_rng(0))
    actor = eqx.tree_at(lambda each: each.head.weight, actor, 100 * actor.head.weight)
    return Trained(blueprint, Statistics.empty(blueprint.inputs, off=True), Networks(actor))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_the_gru_equals_equinoxs():
    ours = Memory(2, Form(memory="gru", memory_size=3), np.random.default_rng(0))
    order = np.r_[3:6, 0:3, 6:9]  # It has the reset gate first.
    theirs = eqx.tree_at(
        lambda cell: (cell.weight_ih, cell.weight_hh, cell.bias, cell.bias_n),
        eqx.nn.GRUCell(2, 3, key=jax.random.key(0)),
        (
            ours.inputs.weight.T[order],
            ours.recurrent.T[order],
            ours.inputs.bias[order],
            np.zeros(3),
        ),
    )
    state = np.float32([0.5, -0.2, 0.9])
    np.testing.assert_allclose(ours(SEEN[:1], state[None])[0], theirs(SEEN[0], state), atol=1e-6)


def test_the_lstm_unrolls_and_restarts_as_on_paper():
    cell = Memory(2, Form(memory="lstm", memory_size=1), np.random.default_rng(0))
    weight, bias, recurrent = map(
        np.asarray, (cell.inputs.weight, cell.inputs.bias, cell.recurrent)
    )
    stored, restarts, expected = SEEN[3:], np.array([[1, 0, 0], [1, 0, 1]], bool), []
    for x, state, restart in zip(SEEN[:6], stored, restarts.ravel(), strict=True):
        h, c = state if restart else expected[-1]
        keep, write, new, read = x @ weight + bias + h * recurrent[0]
        c = sigmoid(keep) * c + sigmoid(write) * np.tanh(new)
        expected.append((sigmoid(read) * np.tanh(c), c))
    np.testing.assert_allclose(cell(SEEN[:6], stored, restarts), expected, atol=1e-6)


@pytest.mark.parametrize("memory", ["none", "gru", "lstm"])
def test_acting_step_by_step_equals_what_training_computes_from_the_table(memory, monkeypatch):
    actions = Dict(valve=VALVE, gear=Discrete(3, start=1))
    made = trained(actions, window=3, past_actions=2, memory=memory)
    policy, episodes = Policy(made), []
    for seen in (SEEN[:6], SEEN[6:]):
        policy.reset()
        episodes.append(
            tutelage.Episode(seen, tutelage.core.tree.stack(list(map(policy.act, seen))))
        )
    table = tabulate(episodes, made.blueprint, False, False)
    monkeypatch.setattr(agreement, "NUMBERS", 400 if memory != "none" else 50)  # Several chunks.
    found = agreement.Agreement(table)(made.statistics.normalizer(), made.networks.actor)
    assert found["accuracy"] == 1 and found["squared_error"] < 1e-10

    # Without a reset, the second episode is taken for more of the first.
    policy.reset()
    assert abs([policy.act(obs) for obs in SEEN][6]["valve"] - episodes[1].actions["valve"][0]) > 1


@pytest.mark.parametrize("execute", [1, 2, None])
def test_so_many_actions_of_a_chunk_are_taken_before_the_next_is_chosen(execute):
    made, taken = trained(chunk=3, execute=execute), execute or 3
    chunks = 50 + 50 * np.asarray(made.networks.actor(SEEN).centre)
    policy = Policy(made)
    expected = [chunks[time - time % taken, time % taken] for time in range(len(SEEN))]
    np.testing.assert_allclose([policy.act(obs)[0] for obs in SEEN], expected, atol=1e-4)


def test_max_step_limits_each_move_in_the_environments_units_but_not_an_episodes_first():
    free, limited = Policy(trained()), Policy(trained(max_step=4))
    wanted, expected = [free.act(obs)[0] for obs in SEEN], []
    for action in wanted:
        expected.append(np.clip(action, expected[-1] - 4, expected[-1] + 4) if expected else action)
    assert np.abs(np.diff(wanted)).max() > 20
    np.testing.assert_allclose([limited.act(obs)[0] for obs in SEEN], expected, atol=1e-4)
    limited.reset()
    assert limited.act(SEEN[1]) == pytest.approx(wanted[1], abs=1e-4)


def test_a_policy_that_watches_another_controller_takes_over_from_its_actions():
    made, applied = trained(window=2, past_actions=3), np.linspace(10, 90, 9)[:, None]
    table = tabulate([tutelage.Episode(SEEN, applied)], made.blueprint, False, False)
    batch = standardize(table.rows(np.arange(9)), made.statistics.normalizer())
    expected = 50 + 50 * np.asarray(made.networks.actor(batch.inputs).centre)
    policy = Policy(made)
    pairs = zip(SEEN, [None, *applied], strict=False)
    found = [policy.act(obs, previous_action=before) for obs, before in pairs]
    np.testing.assert_allclose(found, expected, atol=1e-4)

    limited = Policy(trained(max_step=4))
    assert limited.act(SEEN[0], previous_action=[0.0]) == pytest.approx(4, abs=1e-4)
    assert Policy(trained()).act(SEEN[0], previous_action=[0.0]) > 10
    with pytest.raises(tutelage.InputError, match="previous_action"):
        limited.act(SEEN[0], previous_action=[np.nan])
