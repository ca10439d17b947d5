"""What GAIL, VAIL and AIRL reach with default settings, and without the environment's reward.

python benchmarks/imitating.py [CASE...]
"""

import chase
from learning import Case, main, scripted
from peers import SAMPLES

import tutelage

DEMONSTRATED = {"Hopper": 3718, "HalfCheetah": 4035, "Walker2d": 5383}
NO_CLONING = {"stages": [], "losses.cloning.weight": 0}
PENDULUM = {"data": str(SAMPLES / "rllib_json" / "enormous.zip"), "action_units": "normalized"}
CLASSIC = {
    "cartpole": ("CartPole-v1", 475, scripted("CartPole-v1", "controllers:balance", 2)),
    "acrobot": ("Acrobot-v1", -100, scripted("Acrobot-v1", "controllers:pump", 5)),
}


def case(env, steps, target, config, episodes=50, **more):
    return Case(env, steps, target, config, 3, episodes, **{"every": steps, **more})


def locomotion(task, steps, share, algo="gail", metric=None, **settings):
    data = {"source": str(SAMPLES / "mujoco" / f"{task.lower()}_demos.npz"), "thin": 20, **settings}
    target = round(share * DEMONSTRATED[task])
    return case(f"{task}-v4", steps, target, {"algo": algo, "data": data}, 10, metric=metric)


def classic(name, config, steps=100_000):
    env, target, data = CLASSIC[name]
    return case(env, steps, target, config | ({"data": data} if config["algo"] == "gail" else {}))


def constant(value):
    return {"algo": "ppo", "rewards": {"env": {"weight": 0}, "constant": lambda batch: value}}


def saved_reward(seed, folder):
    """AIRL learns a reward, which is then all that a new policy has."""
    first = tutelage.train(
        PENDULUM, algo="airl", env="Pendulum-v1", steps=30_000, seed=seed, out=folder, quiet=True
    )
    return {"algo": "sac", "rewards": {"env": {"weight": 0}, "airl": {"from": first}}}


def pixels(steps, algo):
    expert = tutelage.evaluate(chase.head_for_green, env="Chase-v0", episodes=50).return_mean
    data = scripted("Chase-v0", chase.head_for_green, 100)
    return case("Chase-v0", steps, round(0.9 * expert, 1), {"algo": algo, "data": data})


CASES = {
    "hopper": locomotion("Hopper", 100_000, 0.9),
    "cheetah": locomotion("HalfCheetah", 50_000, 0.9),
    "walker": locomotion("Walker2d", 200_000, 0.8),
    "cheetah-vail": locomotion("HalfCheetah", 50_000, 0.9, "vail", metric="vail/kl"),
    "cheetah-states": locomotion("HalfCheetah", 120_000, 0.8, thin=1, actions=False),
    "pendulum-states": case(
        "Pendulum-v1", 30_000, -250, {"algo": "gail", **PENDULUM, "data.actions": False}
    ),
    **{name: classic(name, {"algo": "gail"}) for name in CLASSIC},
    **{f"{name}-no-cloning": classic(name, {"algo": "gail", **NO_CLONING}) for name in CLASSIC},
    **{f"{name}-plus-one": classic(name, constant(1.0)) for name in CLASSIC},
    **{f"{name}-minus-one": classic(name, constant(-1.0)) for name in CLASSIC},
    "pixels": pixels(20_000, "gail"),
    "pixels-clone": pixels(300, "bc"),
    "pendulum-airl-reward": case("Pendulum-v1", 15_000, -250, saved_reward),
}

if __name__ == "__main__":
    main(CASES, __doc__)
