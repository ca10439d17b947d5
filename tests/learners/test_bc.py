import json

import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage import Dataset, InputError

pytestmark = pytest.mark.usefixtures("here")

OBS = np.linspace(0, 3, 12)[:, None]


def clone(data, steps=400, **keywords):
    return tutelage.load(tutelage.train(algo="bc", data=data, steps=steps, **keywords))


def ten_to_thirty():
    return toys.Counter(spaces.Box(10, 30, (1,)))


@pytest.mark.parametrize("objective", ["squared_error", "likelihood"])
def test_a_line_is_learnt_without_rewards_or_an_environment(objective):
    obs = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    data = Dataset.from_arrays(obs, obs[:, :1] - obs[:, 1:])
    policy = clone(data, steps=1000, settings={"learner.objective": objective})
    assert policy.act([0.5, -0.25]) == pytest.approx(0.75, abs=0.05)


@pytest.mark.parametrize("reader", ["npz", "json", "parquet", "normalized"])
def test_actions_are_scaled_exactly_once(reader, here):
    value = 0.5 if reader == "normalized" else 25.0
    if reader == "parquet":
        tutelage.record(env=ten_to_thirty, policy=lambda obs: [value], episodes=4, out="log")
    elif reader == "json":
        line = {
            "type": "SampleBatch",
            "obs": OBS.tolist(),
            "actions": [[value]] * 12,
            "eps_id": [1] * 12,
        }
        (here / "log").write_text(json.dumps(line))
    else:
        with (here / "log").open("wb") as file:
            np.savez(file, observations=OBS, actions=np.full((12, 1), value))
    units = "normalized" if reader == "normalized" else None
    assert clone("log", env=ten_to_thirty, action_units=units).act([1.0]) == pytest.approx(
        25, abs=0.2
    )


def test_units_that_a_file_states_cannot_be_scaled_again():
    tutelage.record(env="Pendulum-v1", policy="random", episodes=1, out="log")
    with pytest.raises(InputError, match="scale them twice"):
        clone("log", env="Pendulum-v1", action_units="normalized")


def test_units_that_cannot_be_known_are_asked_for():
    data = Dataset.from_arrays(np.zeros((5, 3)), np.full((5, 1), 0.9))
    settings = {"algo": "bc", "data": data, "env": "Pendulum-v1", "steps": 1, "evaluation.every": 0}
    with pytest.raises(InputError, match="--action-units normalized"):
        tutelage.train(settings)
    assert tutelage.train(settings, action_units="env").warnings == ()


def test_bounds_come_from_a_setting_or_the_data_and_are_printed(capsys):
    data = Dataset.from_arrays(OBS, 10 * OBS)
    assert clone(data, steps=1).action_space == spaces.Box(0, 30, (1,))
    assert "from the data's range: Box(0, 30" in capsys.readouterr().err
    narrow = {"action_bounds": [-5, 5]}
    with pytest.raises(InputError, match=r"far outside .* --action-units env"):
        clone(data, settings=narrow)
    assert clone(data, action_units="env", settings=narrow).act([3.0]) == pytest.approx(5, abs=0.1)
    assert "from action_bounds: Box(-5, 5" in capsys.readouterr().err


def test_unbounded_actions_are_learnt_at_any_scale():
    def env():
        return toys.Counter(spaces.Box(-np.inf, np.inf, (1,)))

    policy = clone(Dataset.from_arrays(OBS, 5000 + 100 * OBS), env=env, steps=1000)
    assert policy.act([1.5]) == pytest.approx(5150, abs=5)


def test_discrete_spaces_keep_their_start():
    policy = clone(Dataset.from_arrays(np.array([-1, 0] * 4), [5, 7] * 4))
    assert (policy.act(-1), policy.act(0)) == (5, 7)
    with pytest.raises(InputError, match="holds 99"):
        policy.act(99)


def test_each_branch_is_learnt_apart():
    data = Dataset.from_arrays(OBS, [[1, 2]] * 12, action_space=spaces.MultiDiscrete([2, 3]))
    assert clone(data).act([1.0]).tolist() == [1, 2]


def test_a_favourite_action_is_not_chosen_when_forbidden():
    def first_allowed(obs, action_mask):
        return action_mask.argmax()

    tutelage.record(env=toys.Masked, policy=first_allowed, episodes=5, out="log")
    policy = clone("log", env=toys.Masked)  # The environment raises on a forbidden action.
    assert (policy.act([0.0]), policy.act([0.0], action_mask=[False, True, True])) == (0, 1)
    with pytest.raises(InputError, match="forbids every choice"):
        policy.act([0.0], action_mask=[False] * 3)


def test_a_logged_action_that_its_mask_forbids_is_reported_and_harmless():
    data = Dataset.from_arrays(
        OBS, [0] * 12, action_masks=[[False, True]] * 2 + [[True, True]] * 10
    )
    run = tutelage.train(data=data, steps=10)
    assert "In 2 of 12 steps the mask forbids" in run.warnings[0]
    assert run.metrics["policy/loss"] < 1


def test_constant_columns_do_no_harm():
    obs, actions = np.hstack([OBS, np.full_like(OBS, 5)]), np.hstack([OBS, 0 * OBS])
    policy = clone(Dataset.from_arrays(obs, actions))
    assert policy.act([1.0, 5.0]) == pytest.approx([1, 0], abs=0.1)
    assert policy.act([1.0, 5.001]) == pytest.approx(policy.act([1.0, 5.0]), abs=0.01 * 3)


def test_dict_keys_are_matched_by_name():
    policy = clone(Dataset.from_arrays({"b": OBS, "a": -2 * OBS[::-1]}, OBS))
    assert policy.act({"b": [1], "a": [-4]}) == policy.act({"a": [-4], "b": [1]})
    assert policy.act({"b": [1], "a": [-4]}) == pytest.approx(1, abs=0.1)
    with pytest.raises(InputError, match="lacks the key 'a'"):
        policy.act({"b": [1], "c": [2]})


def test_one_lit_pixel_decides_the_action():
    images = np.zeros((2, 36, 48, 3), np.uint8)
    images[0, 5, 40, 1] = images[1, 30, 5, 1] = 255
    policy = clone(
        Dataset.from_arrays(images, [0, 1]), steps=60, settings={"learner.batch_size": 8}
    )
    assert [policy.act(image) for image in images] == [0, 1]


def test_brightness_alone_decides_the_action():
    images = np.array([60, 200], np.uint8)[:, None, None, None] * np.ones((36, 48, 3), np.uint8)
    policy = clone(
        Dataset.from_arrays(images, [0, 1]), steps=60, settings={"learner.batch_size": 8}
    )
    assert [policy.act(image) for image in images] == [0, 1]


def test_three_rows_fill_a_large_batch():
    policy = clone(Dataset.from_arrays(OBS[:3], [0, 1, 2]), settings={"learner.batch_size": 256})
    assert [policy.act(obs) for obs in OBS[:3]] == [0, 1, 2]


def test_episodes_are_held_out_only_when_there_are_enough():
    assert "held_out/loss" not in tutelage.train(data=toys.linear(9), steps=5).metrics
    rng = np.random.default_rng(0)
    noise = [
        tutelage.Episode(rng.normal(size=(10, 8)), rng.integers(2, size=10)) for _ in range(20)
    ]
    metrics = tutelage.train(data=noise, steps=1000).metrics
    assert metrics["policy/accuracy"] > 0.95 > 0.8 > metrics["held_out/accuracy"]


def test_the_learning_rate_is_annealed():
    settings = {"learner.learning_rate": 0.01, "learner.anneal_updates": 2, "log_every": 1}
    run = tutelage.train(data=toys.linear(), steps=3, settings=settings)
    assert [line["learning_rate"] for line in toys.log(run)] == pytest.approx(
        [0.01, 0.01 / 1.5, 0.005]
    )


def picture(shape, dtype=np.uint8, value=0):
    return Dataset.from_arrays(np.full((2, *shape), value, dtype), [0, 1])


def camera():
    return toys.Sampler(spaces.Box(0, 255, (36, 48, 3), np.uint8), spaces.Discrete(2))


@pytest.mark.parametrize(
    ("data", "env", "message"),
    [
        (
            Dataset.from_arrays(np.zeros((2, 5)), [0, 1]),
            "CartPole-v1",
            r"(?s)data has.*\(5,\).*v1 has.*\(4,\)",
        ),
        (Dataset.from_arrays(np.zeros((2, 4)), [0, 2]), "CartPole-v1", r"holds 2.*Discrete\(2\)"),
        (picture((3, 36, 48)), camera, "channel axis differs"),
        (picture((36, 48, 3), np.float32, 0.5), camera, "whole numbers from 0 to 255"),
    ],
)
def test_data_that_does_not_fit_is_refused_with_both_sides(data, env, message):
    with pytest.raises(InputError, match=message):
        clone(data, env=env)


def test_a_cartpole_controller_is_cloned_and_shuffled_actions_are_not():
    tutelage.record(env="CartPole-v1", policy="toys:push_towards_the_pole", episodes=4, out="log")
    rng = np.random.default_rng(0)
    control = [
        tutelage.Episode(e.observations, rng.permutation(e.actions)) for e in tutelage.read("log")
    ]
    returns = [
        tutelage.train(algo="bc", data=d, env="CartPole-v1", steps=2000).evaluation.return_mean
        for d in ("log", control)
    ]
    assert returns[0] > 475 > 200 > returns[1]
