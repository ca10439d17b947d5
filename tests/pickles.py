"""What shows that something was unpickled."""

import os


class WritesMarker:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (os.fspath(self.marker), "w")
