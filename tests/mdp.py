"""A small decision process that is solved exactly, with logs of it and policies for it."""

import numpy as np

import tutelage

DISCOUNT = 0.9
PAYS = np.array([[1.0, 0], [0, 2], [3, 1]])
MOVES = np.array(
    [
        [[0.0, 0.8, 0.1, 0.1], [0.0, 0.1, 0.6, 0.3]],
        [[0.0, 0.0, 0.2, 0.8], [0.0, 0.0, 0.8, 0.2]],
        [[0.0, 0.0, 0.1, 0.9], [0.0, 0.0, 0.0, 1.0]],
    ]
)
"""From each of three states, by each of two actions, to each state or to the end."""
LOOPING = np.tile([0.25, 0.25, 0.25, 0.25], (3, 2, 1))
"""With these moves, episodes are long enough for importance weights to have unbounded variance."""
BEHAVIOUR = np.array([[0.5, 0.5], [0.6, 0.4], [0.4, 0.6]])


def solved(policy, moves=MOVES):
    flow = np.einsum("sa,sat->st", policy, moves[..., :3])
    return np.linalg.solve(np.eye(3) - DISCOUNT * flow, (policy * PAYS).sum(axis=1))[0]


def log_of(episodes, behaviour=BEHAVIOUR, claimed=None, seed=0, moves=MOVES):
    rng = np.random.default_rng(seed)

    def play():
        states, actions = [0], []
        while states[-1] < 3:
            actions.append(rng.choice(2, p=behaviour[states[-1]]))
            states.append(rng.choice(4, p=moves[states[-1], actions[-1]]))
        taken = states[:-1], actions
        probabilities = (behaviour if claimed is None else claimed)[taken]
        return tutelage.Episode(states, actions, PAYS[taken], True, log_probs=np.log(probabilities))

    return tutelage.Dataset(play() for _ in range(episodes))


def policy_that_takes(choices):
    demos = tutelage.Dataset.from_arrays([0, 1, 2, 3, 3], [*choices, 0, 1])
    return tutelage.train(data=demos, steps=200, out="".join(map(str, choices)), quiet=True)
