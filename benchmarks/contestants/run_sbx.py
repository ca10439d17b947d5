import sys

import sbx
from stopwatch import rate
from with_sb3 import steps_a_second

print(steps_a_second(sbx, sys.argv[1], rate))
