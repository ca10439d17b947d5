"""What both sides of a race are given. A contestant's last word says if it reached the target."""

from stopwatch import TRIAL

THIN = 20
HOPPER_TARGET, HOPPER_EPISODES = 0 if TRIAL else 0.9 * 3718, 5
PENDULUM_TARGET, PENDULUM_EPISODES = -5000 if TRIAL else -250, 30
