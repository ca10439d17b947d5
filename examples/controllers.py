"""Scripted controllers, to record with `tutelage record --policy examples.controllers:NAME`."""


def balance(observation):
    """CartPole: push the cart under the pole, and lean towards the middle of the track."""
    position, speed, angle, spin = observation
    return int(0.03 * position + 0.1 * speed + angle + 0.5 * spin > 0)


def rock(observation):
    """MountainCar: push the way that the car is rolling, and from rest towards the valley."""
    position, speed = observation
    return 2 if speed > 0.005 * (position + 0.5) else 0


def pump(observation):
    """Acrobot: push the elbow against the swing of the upper arm, which feeds it energy."""
    return 0 if observation[4] - 0.25 * observation[5] > 0 else 2
