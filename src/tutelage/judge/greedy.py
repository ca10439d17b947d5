"""A trained policy as a Player."""

from tutelage.envs.players import Player
from tutelage.nets.acting import Greedy
from tutelage.nets.trained import Trained


def greedy_player(trained: Trained) -> Player:
    greedy = Greedy(trained)
    return Player(lambda view: greedy(view.obs, view.mask), greedy.begin)
