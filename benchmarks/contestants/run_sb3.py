import sys

import stable_baselines3
from online import time_peer

print(time_peer(stable_baselines3, sys.argv[1]))
