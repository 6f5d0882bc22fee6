"""One rank gets a Ctrl-C in a repeat that would not end."""

import os
import signal
import threading

import numpy as np
from harness import COMM, RANK

import localmath as lm

cells = lm.Space(10)
u = lm.Field(cells, np.int32)


@lm.law(lm.periodic(cells))
def turn(i):
    u[i] = u[i + 1]


prepared = lm.prepare(lm.repeat(turn, 2**62), {u: lm.allocate(0)}, comm=COMM)
if RANK == 1:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
prepared.run()
