"""What is compared with what, and the targets."""

from typing import NamedTuple

from comparison import flops

PEERS = {
    "imitation": "imitation",
    "d3rlpy": "d3rlpy",
    "rllib": "RLlib",
    "sb3": "SB3",
    "sbx": "SBX",
    "rejax": "Rejax",
    "purejaxrl": "PureJaxRL's method",
}


class Entry(NamedTuple):
    """One contestant on one work. Rows that have the same entry share its runs."""

    label: str
    library: str
    script: str
    work: str


class Row(NamedTuple):
    table: str
    """Which also says how the ratio is taken: rates, races, shares, starts or scaling."""
    title: str
    ours: list[Entry]
    """Several only in a race, where the quickest counts."""
    others: dict[Entry, float | None]
    """Each with the target for the ratio, if there is one."""
    gigaflop: float = 0.0
    """Of an update, for a share."""


def running(library, work, label=""):
    return Entry(label or PEERS.get(library, "Tutelage"), library, f"run_{library}.py", work)


def racing(library, algo, label):
    return Entry(label, library, f"race_{library}.py", algo)


def rates(title, work, theirs=None, **targets):
    others = {running(peer, theirs or work): target for peer, target in targets.items()}
    return Row("rates", title, [running("tutelage", work)], others)


def share(title, work, gigaflop):
    machine = Entry("Large matrices", "tutelage", "products.py", "")
    title = f"{title}: {gigaflop:.3g} GFLOP an update"
    return Row("shares", title, [running("tutelage", work)], {machine: 0.6}, gigaflop)


def scaling(title, work, tenth):
    small = running("tutelage", f"{work}-1", tenth)
    return Row("scaling", title, [running("tutelage", f"{work}-10")], {small: 0.2})


MAIN = {
    "bc-64": rates("Cloning, 64 × 64, batch 64", "bc-64", imitation=30, d3rlpy=30),
    "bc-256": rates("Cloning, 256 × 256, batch 256", "bc-256", imitation=7, d3rlpy=7),
    "images": rates(
        "Cloning from 84 × 84 images, batch 64; the peers have the larger Nature CNN",
        "images",
        imitation=1.2,
        d3rlpy=1.2,
    ),
    "images-small": rates(
        "The same; the peers have our layer sizes",
        "images",
        theirs="images-small",
        imitation=1.5,
        d3rlpy=1.5,
    ),
    "cql": rates("CQL, 256 × 256, batch 256", "cql", d3rlpy=6, rllib=None),
    "sac-256": rates("SAC on Pendulum, 256 × 256, batch 256", "sac-256", sb3=4, sbx=1.7),
    "share-bc": share("Cloning", "bc-256", flops.cloning(observed=11, actions=3)),
    "share-sac": share("SAC", "sac-256", flops.sac(observed=3, actions=1)),
    "share-flow": share("The flow preset", "flow", flops.flow(inputs=84, numbers=32)),
    "share-cql": share("CQL", "cql", flops.cql(observed=11, actions=3)),
    "ppo": rates("PPO on Gymnasium's CartPole", "ppo-cartpole", sb3=6, sbx=5),
    "ppo-pool": rates("PPO on EnvPool's CartPole", "ppo-pool", "ppo-cartpole", sb3=None, sbx=None),
    "ppo-jax": rates(
        "PPO on a CartPole written in JAX", "ppo-jax", "ppo-cartpole", rejax=1.2, purejaxrl=1.2
    ),
    "start": Row(
        "starts",
        "`tutelage train --algo bc --data hopper_demos.npz --steps 1`",
        [Entry("Tutelage", "tutelage", "second_start.py", "train")],
        {Entry('`python -c "import jax"`', "tutelage", "second_start.py", "import"): 3},
    ),
    "dataset": scaling("Cloning, 64 × 64, from 1,000,000 steps", "dataset", "100,000 steps"),
    "replay": scaling("SAC, 64 × 64, with a full replay of 200,000", "replay", "20,000"),
    "length": scaling("SAC, 64 × 64, over a run of 20,000 steps", "length", "2,000 steps"),
    "offline": Row(
        "races",
        "Offline: to -250 on the medium Pendulum log",
        [racing("tutelage", algo, f"`{algo}`") for algo in ("iql", "cql")],
        {racing("d3rlpy", "iql", "d3rlpy's IQL"): 5},
    ),
    "gail": Row(
        "races",
        "GAIL: to 90% on Hopper from 100 transitions",
        [racing("tutelage", "gail", "`gail`")],
        {racing("imitation", "gail", "imitation"): 5},
    ),
}
EXTRA = {
    "cql-exact": rates("CQL with the exact gradient, 256 × 256", "cql-exact", "cql", d3rlpy=None),
    "iql": rates("IQL, 256 × 256, batch 256", "iql", d3rlpy=None),
    "sac-64": rates("SAC on Pendulum, 64 × 64, batch 128", "sac-64", sb3=None, sbx=None),
    "td3-64": rates("TD3 on Pendulum, 64 × 64, batch 128", "td3-64", sb3=None, sbx=None),
    "ppo-hopper": rates(
        "PPO on Hopper, 1 × 2048 steps, batch 64", "ppo-hopper", sb3=None, sbx=None
    ),
}
ROWS = MAIN | EXTRA

LEAD = 6
"""A peer's race is stopped when it has run this many times as long as our median."""

QUICK_CAP = 200
"""In quick mode it is stopped after this many seconds, if that is sooner."""
