"""From the coil's export to a controller and its verdict, beside the true coil."""

import shutil
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import toys
from coils import COIL, LOOP, coil, loop

import tutelage
from tutelage import InputError
from tutelage.judge.plant.levels import Level, Totals, level_of_a_log
from tutelage.plant import storing

pytestmark = pytest.mark.usefixtures("here")

AUTO = {"data.options": COIL, "estimate.baseline_rows": "MODE == 'AUTO'", "model.members": 4}
SMALL = {"data.options": LOOP, "model.members": 3, "learner.horizon": 20, "learner.batch_size": 4}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coil")
    coil.export(log := folder / "coil.csv", days=7)
    settings = AUTO | {"policy.max_step": 6}
    return SimpleNamespace(
        log=log, run=tutelage.train(data=log, steps=300, out=folder / "run", settings=settings)
    )


def cost(controller):
    return coil.mean_cost(controller, 20_000)


def test_the_plan_beats_the_pid_says_so_and_ships_a_controller_that_takes_over_smoothly(
    trained, cli
):
    policy, found = tutelage.load(trained.run), trained.run.judgement
    ours, theirs = cost(policy), cost(coil.PID())
    assert ours < 0.6 * theirs and trained.run.verdict == "better" and not found.doubts
    assert found.policy.interval[0] < -ours < found.policy.interval[1]
    assert found.baseline.interval[0] < -theirs < found.baseline.interval[1]

    assert tutelage.export(trained.run, out="policy.onnx")["difference"] < 1e-3
    session, plant, pid = onnxruntime.InferenceSession("policy.onnx"), coil.Coil(1), coil.PID()
    state, applied = np.zeros((1, session.get_inputs()[1].shape[1]), "f"), [50.0]
    policy.reset()
    for minute in range(200):
        seen = plant.observe()
        fed = {"obs": np.float32([seen]), "state": state, "previous_action": np.float32([applied])}
        (action,), state = session.run(["action", "next_state"], fed)
        assert action == pytest.approx(policy.act(seen, previous_action=applied), abs=1e-3)
        assert abs(action - applied) <= 6 + 1e-4 and policy.action_space.contains(action)
        applied = pid.act(seen) if minute < 100 else action
        plant.step(applied[0])

    # At rest it moves little, even far from the middle of the range and with one step watched.
    for setpoint, valve in ((17.5, 40.0), (22.5, 60.0)):
        policy.reset()
        assert policy.act([setpoint, setpoint, 5], previous_action=[valve]) == pytest.approx(
            valve, abs=2
        )

    result = cli("evaluate", trained.run.path, "--data", trained.log, "--json")
    assert result.json["verdict"] == "better" and "with the options of" in result.err
    low, high = result.json["estimates"]["model"]["interval"]
    assert low < -ours / (1 - result.json["discount"]) < high
    against = tutelage.compare(coil.PID(), trained.log, baseline=trained.run, settings=AUTO)
    assert against["verdict"] == "worse" and "another policy" in " ".join(against["basis"])
    page = tutelage.report(trained.run, out="run.html").read_text()
    assert "Step responses" in page and "Verdict: better" in page and found.headline in page


def test_good_and_bad_controllers_get_their_verdicts():
    coil.export("coil.csv", days=7)
    verdicts = {4: "better", 1: "unknown", 0.2: "worse", 12: "worse", -1: "worse"}
    found = {gain: tutelage.compare(coil.PID(gain), "coil.csv", settings=AUTO) for gain in verdicts}
    assert {gain: each["verdict"] for gain, each in found.items()} == verdicts
    assert abs(found[1]["change"]["value"]) < 0.02 * abs(found[1]["baseline"]["value"])
    reversed_ = found[-1]["estimates"]["model"]
    assert not reversed_["trusted"] and "beyond its range in the log" in reversed_["doubts"][0]

    everything = tutelage.compare(coil.PID(), "coil.csv", settings={"data.options": COIL})
    assert everything["baseline"]["value"] < found[1]["baseline"]["value"] - 3
    assert "manual operation included. The column MODE" in " ".join(everything["basis"])
    with pytest.raises(InputError, match="holds in 0 rows"):
        tutelage.compare(
            coil.PID(), "coil.csv", settings=AUTO | {"estimate.baseline_rows": "valve < 0"}
        )


def test_a_log_that_was_never_disturbed_cannot_tell_and_its_policy_imitates_it():
    frame = loop(steps=False)
    run = tutelage.train(data=frame, steps=150, settings=SMALL | {"learner.batch_size": 16})
    assert run.verdict == "unknown" and "cannot tell" in str(run)
    assert "does not vary enough" in run.judgement.doubts[0]
    policy, moves = tutelage.load(run), []
    for seen, last in zip(frame[["y", "r"]].values[1:300], frame.u.values, strict=False):
        moves.append(policy.act(seen, previous_action=[last]).item() - last)
    assert np.corrcoef(moves, frame.u.diff()[1:300])[0, 1] > 0.8


def test_a_clone_gets_a_verdict_beside_fqe_and_a_games_log_gets_none(cli):
    loop().to_csv("log.csv")
    run = tutelage.train(algo="bc", data="log.csv", steps=50, settings={"data.options": LOOP})
    said = cli("evaluate", run.path, "--data", "log.csv", "--set", "estimate.updates=20").out
    assert "In models of the plant" in said and "Fitted Q" in said and "Verdict: " in said
    assert "log covers" not in said and "nothing of whether it is safe" in said

    tutelage.record(env="Pendulum-v1", policy="random", episodes=6, out="game")
    run, quick = tutelage.train(algo="bc", data="game", steps=5), {"estimate.updates": 20}
    found = tutelage.compare(run, "game", settings=quick)
    assert (found["verdict"], list(found["estimates"])) == ("unknown", ["fqe"])
    with pytest.raises(InputError, match="are for --algo model"):
        tutelage.train(algo="bc", data="game", settings={"model.members": 4})


def test_a_policy_cannot_win_on_the_rows_that_it_has_learned_from():
    frame = loop(8000)
    frame[:4000].to_csv("log.csv"), frame[4000:].to_csv("later.csv")
    unrewarded = {"data.options": LOOP | {"reward_formula": None}}
    run = tutelage.train(algo="bc", data="log.csv", steps=300, settings=unrewarded)
    settings = {"data.options": LOOP, "model.members": 3, "estimate.updates": 0}

    def judged(policy, log, baseline):
        found = tutelage.compare(policy, log, baseline=baseline, settings=settings)
        return found["verdict"], "this very log" in " ".join(found["basis"])

    def still(_):
        return [0.0]

    assert judged(run, "later.csv", still) == ("better", False)
    assert judged(run, "log.csv", still) == ("unknown", True)
    assert judged(tutelage.load(run), "log.csv", still) == ("unknown", True)
    assert judged(still, "log.csv", run) == ("unknown", True)


def test_training_and_judging_share_no_member_and_no_step():
    run = tutelage.train(data=loop(), steps=1, settings=SMALL | {"estimate.model": False})
    model = storing.load(run)
    training, judging = (each.rows.left > 0 for each in (model.training, model.judging))
    assert not (training & judging).any() and judging.mean() == pytest.approx(1 / 3, abs=0.01)
    assert (training | judging).mean() > 0.99 and run.verdict is None
    assert not set(model.training.members.effect[:, 3].flat) & set(
        model.judging.members.effect[:, 3].flat
    )


def test_a_run_from_a_frame_resumes_bit_for_bit_and_is_ranked(quick_compiling):
    settings = SMALL | {"policy.memory": "gru", "policy.sequence_length": 4, "keep_every": 3}
    whole = tutelage.train(data=loop(), steps=6, out="whole", settings=settings)
    tutelage.train(data=loop(), steps=3, out="half", settings=settings)
    resumed = tutelage.resume(shutil.move("half", "moved"), steps=6)
    ours, theirs = toys.arrays(resumed), toys.arrays(whole)
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)
    assert resumed.judgement == whole.judgement
    ranking = tutelage.rank(whole, loop(), checkpoint="all", settings={"data.options": LOOP})
    values = [each["estimates"]["model"]["value"] for each in ranking]
    assert len(values) == 2 and values == sorted(values, reverse=True)
    assert tutelage.export(whole, out="gru.onnx")["difference"] < 1e-4


def test_a_comparison_in_the_reward_steers_the_policy():
    options = LOOP | {"reward_formula": "-(next(y) > 0.5) - (next(y) < -0.5)"}
    settings = {"data.options": options, "model.members": 3, "learner.horizon": 40}
    found = tutelage.train(data=loop(), steps=200, settings=settings).judgement
    assert found.baseline.mean < -0.6 and found.policy.mean > -0.15


def test_levels_on_paper():
    totals = Totals(np.array([[10.0, 30], [14, 34]]), np.array([10, 10]))
    # The members' means are 2 and 2.4, and the pieces' 1.2 and 3.2.
    assert totals.level() == pytest.approx((2.2, (0.08 + 1) ** 0.5, 2))
    theirs = Totals(np.array([[1.0, 2, 3, 4, 5]]), np.ones(5))
    ours = Totals(0.5 * theirs.rewards + 1, theirs.steps)
    assert ours.level((theirs, Level(4, 0.2, 30))) == pytest.approx((3, 0.1, 4))
    # In the second, 28 of the 31 neighbours are alike, so their correlation is 25 / 32.
    alternating, slow = np.tile([1.0, -1], 16), np.repeat([1.0, -1, 1, -1], 8)
    assert level_of_a_log(alternating).error == pytest.approx(31**-0.5)
    assert level_of_a_log(slow).error == pytest.approx(((32 + 25) / (32 - 25) / 31) ** 0.5)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"algo": "model"}, "Give one with --data"),
        ({"algo": "sac", "policy": {"head": "move", "past_actions": 1}}, "squashes its actions"),
        ({"algo": "ppo", "policy": {"head": "move"}}, "past_actions of 1 or more"),
    ],
)
def test_what_does_not_combine_is_refused(config, cause):
    with pytest.raises(InputError, match=cause):
        tutelage.train(config, env="Pendulum-v1")
