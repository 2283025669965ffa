"""With SHOAL_TEST_STALL=SECONDS, agents are held up at random, for up to that long at a time.

That finds in one run the tests, and the bugs, that a busy machine would find in a hundred.
"""

import os
import random
import threading

LONGEST_S = float(os.environ.get("SHOAL_TEST_STALL", 0))


class Stalls:
    def __init__(self, cluster):
        self._cluster = cluster
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        if LONGEST_S:
            self._thread.start()

    def __exit__(self, *_):
        self._over.set()
        if LONGEST_S:
            self._thread.join()

    def _pause(self):
        """False once the test is over."""
        return not self._over.wait(random.uniform(0, LONGEST_S))

    def _run(self):
        while self._pause():
            if agents := self._cluster.running():
                with random.choice(agents).stalled():
                    self._pause()
