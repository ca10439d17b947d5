"""What a run makes of its data: columns by name, time limits as such, and named actions."""

from pathlib import Path

import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage import Dataset, Episode, InputError

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")

SEEN = np.random.default_rng(0).uniform(-1, 1, (200, 2))
DONE = np.column_stack([SEEN[:, 0], 3 * SEEN[:, 1]])


def log(swapped=False, names=("speed", "Gap (m)")):
    order = [1, 0] if swapped else [0, 1]
    columns = {"observations": np.take(names, order), "actions": np.take(["pedal", "wheel"], order)}
    columns = {key: each.tolist() for key, each in columns.items()}
    return Dataset([Episode(SEEN[:, order], DONE[:, order])], columns=columns)


def test_recordings_are_joined_by_name_and_keep_their_names():
    tutelage.convert(log(), log(swapped=True, names=("Speed", "gap_m")), out="both")
    first, second = both = tutelage.read("both")
    assert np.array_equal(first.observations, second.observations)
    assert np.array_equal(first.actions, second.actions)
    assert both.columns == {"observations": ("speed", "Gap (m)"), "actions": ("pedal", "wheel")}


def test_other_names_are_refused_unless_they_are_numbers_or_the_user_says_so():
    for name, names in {"a": ("speed", "gap"), "b": ("speed", "heat"), "c": ("0", "1")}.items():
        tutelage.convert(log(names=names), out=name)
    with pytest.raises(InputError, match=r"speed, heat.*by_name=false"):
        tutelage.read("a", "b")
    assert len(tutelage.read("a", "b", by_name=False)) == len(tutelage.read("a", "c")) == 2


def test_a_run_reads_any_log_in_the_order_of_its_own():
    run = tutelage.train(data=log(), steps=300)
    assert tutelage.compare(run, log(swapped=True))["loss"] == tutelage.compare(run, log())["loss"]
    same, swapped = (tutelage.train(data=log(each), init=run, steps=5) for each in (False, True))
    assert toys.same_arrays(same, swapped, "policy")


def test_streamed_pieces_follow_the_order_of_the_first(monkeypatch):
    monkeypatch.setattr("tutelage.data.shards.ROUND_BYTES", 1)
    for number in range(4):
        tutelage.convert(log(swapped=number % 2 == 1), out=f"logs/{number}")
    data = {"source": "logs", "stream": True, "shuffle_buffer": 400}
    run = tutelage.train(algo="bc", data=data, steps=1100)
    assert tutelage.compare(run, log())["squared_error"] < 0.01


@pytest.mark.parametrize("streamed", [False, True])
def test_a_time_limit_is_not_learned_as_an_end(streamed):
    """Each step pays -1 for ever, so with a discount of 0.9 every value is -10."""

    def source(context):
        rng = np.random.default_rng(context.seed)
        for _ in range(100):
            yield Episode(rng.uniform(-1, 1, (6, 3)), rng.uniform(-2, 2, (5, 1)), -np.ones(5), True)

    def value(**data):
        config = {"algo": "iql", "env": "Pendulum-v1", "env.kwargs.max_episode_steps": 5}
        config |= {"learner": {"discount": 0.9, "target_rate": 0.2, "batch_size": 32}}
        data |= {"source": source, "shuffle_buffer": 100 if streamed else 1000}
        run = tutelage.train(config | {"evaluation.every": 0}, data=data, steps=600)
        return run.metrics["critic/value_mean"]

    assert value() == pytest.approx(-10, abs=1)
    assert streamed or value(mend_ends=False) > -6


def test_named_actions_meet_an_environment_only_in_a_stated_order(cli):
    Path("log.csv").write_text("obs_0,obs_1,action\n0.1,0,left\n0.2,0,coast\n0.3,0,right\n")
    train = ["train", "--algo", "bc", "--data", "log.csv", "--steps", 1]
    assert cli(*train, "--out", "alone").status == 0
    for command in (train, ["evaluate", "alone"], ["convert", "log.csv", "--out", "copy"]):
        refused = cli(*command, "--env", "MountainCar-v0")
        assert refused.status == 2 and "data.options.labels=" in refused.err
    labels = ["--set", "data.options.labels=[left,coast,right]"]
    assert cli(*train, "--env", "MountainCar-v0", *labels, "--out", "run").status == 0
    assert tutelage.load("run").action_labels == ("left", "coast", "right")


def test_ends_without_a_flag_are_asked_about_where_they_matter():
    rows = [f"{n},{n}.{t},{t % 2},1" for n in range(1, 7) for t in range(n + 1)]
    Path("log.csv").write_text("\n".join(["episode,obs_0,action,reward", *rows]))
    with pytest.raises(InputError, match=r"--terminate.*data\.mend_ends=false"):
        tutelage.train(algo="iql", data="log.csv", steps=1)
    tutelage.convert("log.csv", out="ended", terminate=True)
    for algo, data in (
        ("iql", "ended"),
        ("iql", {"source": "log.csv", "mend_ends": False}),
        ("bc", "log.csv"),
    ):
        assert tutelage.train(algo=algo, data=data, steps=1).updates == 1


def test_inverted_masks_and_actions_in_foreign_units_are_refused():
    taken = np.arange(8) % 2
    inverted = Dataset.from_arrays(np.ones((8, 1)), taken, action_masks=np.eye(2)[taken] == 0)
    with pytest.raises(InputError, match="invert the masks"):
        tutelage.train(data=inverted)
    degrees = Dataset.from_arrays(np.zeros((8, 3)), np.linspace(-90, 90, 8)[:, None])
    with pytest.raises(InputError, match=r"far outside.*--action-units env"):
        tutelage.train(algo="bc", data=degrees, env="Pendulum-v1")


def test_a_mask_in_the_observations_keeps_values_from_forbidden_actions():
    seen = {"action_mask": np.tile([1.0, 0.0], (9, 1)), "x": np.arange(9.0)[:, None]}
    data = Dataset([Episode(seen, np.zeros(8, int), np.ones(8))], action_space=spaces.Discrete(2))
    run = tutelage.train(algo="bc", data=data, steps=1)
    assert run.metrics["policy/loss"] == pytest.approx(0, abs=1e-6)  # There was no other choice.
