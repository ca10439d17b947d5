import sys

import sbx
from online import time_peer

print(time_peer(sbx, sys.argv[1]))
