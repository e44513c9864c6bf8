"""Rank 1 fails in the way that the argument names. See test_transports.py."""

import os
import signal
import sys
import time

import numpy as np

import heddle as hd
from heddle._distributed import transports

mesh = hd.Mesh(x=transports.world().size)
total = hd.graph(lambda x: hd.sum(hd.shard(x, "x"), axis=0), mesh=mesh)
x = np.ones(100_000, np.float32)
assert total(x) == len(x)
if sys.argv[1] == "hangs":
    transports.world().timeout = 3

if mesh.rank() == 1:
    match sys.argv[1]:
        case "raises":
            raise ValueError("no more data, é")
        case "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hangs":
            time.sleep(3600)
        case "ends":
            sys.exit()
try:
    while True:
        total(x)
except hd.DistributedError as error:
    os.write(1, f"[rank {mesh.rank()} stops] {error}\n".encode())
    raise
