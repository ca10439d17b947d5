"""What a fitted model finds, beside the truth of the plant that wrote the log."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from coils import COIL, LOOP, coil, loop

import tutelage
from tutelage import InputError
from tutelage.plant import responses, storing
from tutelage.plant.members import Valve

pytestmark = pytest.mark.usefixtures("here")

STORED = Path(__file__).parent.parent / "stored" / "model-v1"


def fitted(frame, options=LOOP, **settings):
    settings = {"data.options": options, "model.members": 3, **settings}
    return tutelage.model(data=frame, out="model", settings=settings, force=True)


def advice(frame, options=LOOP):
    return tutelage.inspect(frame, settings={"data.options": options})


def test_the_coils_dead_time_gain_and_exogenous_signals_are_found(cli):
    coil.export("coil.csv", days=7)
    Path("coil.yaml").write_text(json.dumps({"data": {"source": "coil.csv", "options": COIL}}))
    result = cli("model", "coil.yaml", "--out", "model", "--json")
    (effect,) = result.json["effects"]
    assert effect["dead_time"] == 5 and effect["gain"] == pytest.approx(0.25, rel=0.08)
    assert result.json["exogenous"] == ["SAT.SP", "Outside air"]
    assert result.json["stiction"] == {"valve": 0} and result.json["speed_limits"] == {
        "valve": None
    }
    held_out = result.json["held_out"]["SAT.PV"]
    assert held_out["one_step"] < 0.08 < held_out["error"] < 0.6 * held_out["still_error"]
    page = Path("model/plant-model.html").read_text()
    assert "Step responses" in page and "valve → SAT.PV" in page and "held-out" in page
    assert cli("report", "model", "--out", "again.html").status == 0
    assert cli("model", "coil.yaml", "--out", "model").status == 2
    said = cli("inspect", "coil.yaml").out
    assert "valve varies enough" in said and "estimate.baseline_rows=MODE == 'AUTO'" in said
    assert "Ends" not in said and "--terminate" not in said


def test_a_few_changes_of_setpoint_are_enough():
    frame = loop(1200)
    assert (frame.r.diff().abs() > 0).sum() < 30
    assert advice(frame)["plant"]["actions"]["u"]["affects"] == ["y"]
    assert fitted(frame)["effects"][0]["gain"] == pytest.approx(2, rel=0.15)


def test_a_mode_that_is_coded_as_a_number_is_pointed_out():
    frame = loop(2000)
    frame["TIC1.MODE"], frame["Pump"] = np.where(frame.index % 500 < 30, 0, 2), frame.index // 1000
    said = " ".join(advice(frame)["plant"]["advice"])
    assert "TIC1.MODE holds 2, 0" in said and "`TIC1.MODE` == 2" in said


def test_the_logged_actions_give_the_log_back_and_others_the_true_difference():
    fitted(loop())
    simulator = storing.load("model").simulator
    rows, found = simulator.rows, {0.0: [], 0.1: []}
    for rise, departures in found.items():
        state = simulator.start(np.full(6, 100), np)
        for _ in range(20):
            after = simulator.step(simulator.members, state, rows.actions[state.row] + rise, np)
            logged = simulator.reward(state, after, np) == rows.rewards[state.row]
            assert logged.all() or rise
            departures.append((state := after).signals - rows.signals[after.row])
    assert not np.any(found[0.0]) and not np.any(np.array(found[0.1])[..., 1])
    truth = 0.2 * (1 - 0.8 ** (np.arange(20) - 2).clip(0))
    assert np.mean(found[0.1], axis=1)[:, 0] == pytest.approx(truth, abs=0.015)


def test_a_valve_on_paper():
    sticking, stem, stems = Valve(*np.array([[2.0], [0.5], [4.0]])), np.zeros(1), []
    for action in (1.5, 3, 4, 0, 20):
        stems.append((stem := sticking(stem, np.array([action]), np)).item())
    assert stems == [0, 2.5, 2.5, 0.5, 4.5]


def test_stiction_a_slow_valve_and_a_curve_are_found():
    stuck = fitted(loop(valve=lambda stem, u: u if abs(u - stem) > 0.1 else stem))
    assert stuck["stiction"]["u"] == pytest.approx(0.1, rel=0.15)
    slow = fitted(loop(valve=lambda stem, u: stem + np.clip(u - stem, -0.08, 0.08)))
    assert slow["speed_limits"]["u"] == pytest.approx(0.08, rel=0.15)
    curved = fitted(loop(flow=lambda stem: stem + 0.25 * np.tanh(stem) ** 2))
    assert "linear" not in curved["families"]
    simulator = storing.load("model").simulator
    low, high = (responses.step_responses(simulator, 0, 30, q)[:, -1].mean() for q in (0.2, 0.8))
    assert (low, high) == pytest.approx((1.62, 2.38), rel=0.1)


def test_two_coupled_loops_are_told_apart():
    first, rng = loop(), np.random.default_rng(1)
    other = np.repeat(rng.normal(size=200), 30)
    lagged = pd.Series(other).shift(9, fill_value=0).ewm(alpha=0.2, adjust=False).mean()
    frame = first.assign(
        v=other, z=0.5 * first.y.shift(1, fill_value=0) - lagged + rng.normal(0, 0.02, 6000)
    )
    found = fitted(frame, LOOP | {"observations": ["y", "z", "r"], "actions": ["u", "v"]})
    effects = {each["action"] + each["signal"]: each for each in found["effects"]}
    gains = [effects[pair]["gain"] for pair in ("uy", "uz", "vy", "vz")]
    assert gains == pytest.approx([2, 1, 0, -1], abs=0.12)
    assert [effects[pair]["dead_time"] for pair in ("uy", "uz", "vz")] == [3, 4, 8]


@pytest.mark.parametrize("unlogged", [0, 0.05])
def test_feedback_alone_shows_no_effect_even_from_readings_that_the_log_lacks(unlogged):
    still = loop(steps=False, unlogged=unlogged)
    assert not advice(still)["plant"]["actions"]["u"]["enough"]
    assert "does not vary enough" in fitted(still)["warnings"][-1]
    assert advice(disturbed := loop(unlogged=unlogged))["plant"]["actions"]["u"]["enough"]
    assert fitted(disturbed)["effects"][0]["gain"] == pytest.approx(2, rel=0.1)


def test_behaviour_that_the_models_miss_is_a_doubt():
    rng, y, table = np.random.default_rng(0), 0.0, []
    for u in np.repeat(rng.uniform(-1, 1, 1000), 5):
        table.append((y, 0.0, u))
        y = 0.6 * y + 0.5 * np.sin(3 * y) + 0.3 * (table[-9:][0][2]) + rng.normal(0, 0.05)
    (doubt,) = fitted(pd.DataFrame(table, columns=["y", "r", "u"]))["warnings"]
    assert "nonlinear behaviour that the models miss" in doubt


def test_a_frozen_sensor_is_named_and_left_out():
    frame = loop()
    assert advice(frame)["warnings"] == []
    frame.loc[1000:1400, "y"] = frame.y[1000]
    (warning,) = advice(frame)["warnings"]
    assert warning.startswith("The sensor y seems frozen for 400 steps")
    assert fitted(frame)["effects"][0]["gain"] == pytest.approx(2, rel=0.08)
    assert len(storing.load("model").baseline) == 5600


def test_a_dead_sensor_and_a_faults_code_are_named(cli):
    frame = loop().assign(y=lambda frame: frame.y + 20, r=lambda frame: frame.r + 20)
    dead = frame.assign(y=frame.y.mask((frame.index > 1000) & (frame.index < 1400), 0))
    assert "y seems frozen" in advice(dead)["warnings"][0]
    frame.loc[77, "y"] = -9999
    assert advice(frame)["warnings"][0].startswith("y is -9999 in 1 step")
    with pytest.raises(InputError, match=r"where=\"`y` != -9999"):
        fitted(frame)
    assert fitted(frame, LOOP | {"where": "`y` != -9999"})["identified"] == {"u": True}


def test_a_column_of_rewards_gets_a_formula_and_noise_gets_a_doubt():
    frame, options = loop(), {"observations": ["y", "r"], "actions": "u", "missing": "hold"}
    paid = -((frame.y.shift(-1) - frame.r.shift(-1)) ** 2) - 0.5 * frame.u.diff().abs()
    found = fitted(frame.assign(reward=paid), options)
    assert (
        found["reward_share"] > 0.9999 and "-0.5 * abs(next(`u`) - `u`)" in found["reward_formula"]
    )
    simulator = storing.load("model").simulator
    assert simulator.logged_rewards()[1:-1].mean() == pytest.approx(paid.mean(), rel=0.01)
    noise = frame.assign(reward=np.random.default_rng(0).normal(size=len(frame)))
    assert "Give the real one" in fitted(noise, options)["warnings"][-1]


def test_a_formula_may_read_columns_that_the_policy_does_not_see():
    frame = loop().assign(tariff=["day"] * 3000 + ["night"] * 3000, price=np.arange(6000) % 7)
    fitted(frame, LOOP | {"reward_formula": "-u * price * (1 + (tariff == 'night'))"})
    simulator = storing.load("model").simulator
    state = simulator.start(np.array([3, 3005]), np)
    after = simulator.step(simulator.pick(np.array([0, 0])), state, np.array([[1.0], [1.0]]), np)
    assert simulator.reward(state, after, np).tolist() == [-3, -4]
    assert simulator.observe(state).shape == (2, 2)


def test_the_user_may_say_which_signals_are_exogenous():
    frame = loop().assign(air=np.random.default_rng(0).normal(size=6000))
    options = LOOP | {"observations": ["y", "r", "air"]}
    assert fitted(frame, options)["affected"] == ["y"]
    assert fitted(frame, options, **{"model.exogenous": "R"})["affected"] == ["y", "air"]
    with pytest.raises(InputError, match=r"model\.exogenous: no observation is 'aire'.*'air'"):
        fitted(frame, options, **{"model.exogenous": ["aire"]})


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (loop(500), "fewer than 1,000 steps"),
        (loop().assign(u=lambda frame: (frame.u > 0) * 1), "not one vector of continuous"),
        (loop().assign(y=lambda frame: frame.y.where(frame.index % 20 > 0)), "missing=hold"),
    ],
)
def test_a_log_that_cannot_be_modelled_is_refused_and_nothing_is_written(frame, cause, here):
    with pytest.raises(InputError, match=cause):
        fitted(frame, LOOP | {"missing": "split"})
    assert not any(here.iterdir())


def test_any_learner_trains_in_a_model_on_the_compiled_path(monkeypatch, here, quick_compiling):
    from tutelage.collect.compiled import CompiledCollector

    calls, step = [], CompiledCollector.step
    monkeypatch.setattr(CompiledCollector, "step", lambda *given: calls.append(1) or step(*given))
    fitted(loop())
    run = tutelage.train(algo="ppo", env="model", steps=1024, out=here / "run")
    assert calls and len(set(run.evaluation.lengths)) == 1
    monkeypatch.chdir(here.parent)
    assert tutelage.evaluate(here / "run", episodes=2).episodes == 2
    with pytest.raises(InputError, match="holds no model"):
        tutelage.evaluate("random", env=str(here / "run"))


def test_a_stored_model_responds_as_it_did_and_a_damaged_one_is_named():
    expected = json.loads((STORED / "expected.json").read_text())
    found = responses.step_responses(storing.load(STORED).simulator, 0, 12)[:, -1, 0]
    assert found.tolist() == pytest.approx(expected["step_response"], abs=1e-9)
    assert tutelage.evaluate(lambda _: [0.0], env=STORED, episodes=1).return_mean < 0
    Path("cut").mkdir()
    Path("cut/plant-model.safetensors").write_bytes(
        (STORED / "plant-model.safetensors").read_bytes()[:-9]
    )
    with pytest.raises(InputError, match="is damaged"):
        tutelage.evaluate("random", env="cut")
