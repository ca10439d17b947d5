import sys

import stable_baselines3
from stopwatch import torch_rate
from with_sb3 import steps_a_second

print(steps_a_second(stable_baselines3, sys.argv[1], torch_rate))
