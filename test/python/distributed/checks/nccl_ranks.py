"""Two ranks on real GPUs, or on one. See test_transports.py."""

import os

import ml_dtypes
import numpy as np

import heddle as hd
from heddle._distributed import transports

RANK = transports.world().rank
GPUS = [name for name in hd.devices() if name != "cpu"]
if len(GPUS) == 1:
    # NCCL lets ranks share a GPU only if it takes them for different machines.
    os.environ.update(NCCL_HOSTID=f"rank{RANK}", NCCL_SOCKET_IFNAME="lo")
    os.environ.update(
        dict.fromkeys(["NCCL_IB_DISABLE", "NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE"], "1")
    )
TARGET = next(name for name in hd.targets() if name.startswith(("sm_", "gfx")))
mesh = hd.Mesh(x=2)


def mix(x):
    moved = hd.all_to_all(x[0], "x") + hd.permute(x[0], "x", [1, -1])
    return hd.all_gather(hd.reduce_scatter(moved, "x"), "x", dim=0) + hd.all_reduce(x[0], "x")


@hd.graph(mesh=mesh)
def relay(x):
    return hd.shard(hd.shard(x + 1, stage=("x", 0)) * 2, stage=("x", 1))


with hd.target(TARGET):
    mixed = hd.graph(hd.shard_map(mix, [("x", ...)], None, mesh=mesh), mesh=mesh)
    for dtype in (np.float32, np.float16, ml_dtypes.bfloat16, np.int64):
        x = np.random.default_rng(0).integers(-8, 8, (2, 2, 100_003))
        expected = x.sum(1) + x[0] + x.sum(0)
        np.testing.assert_array_equal(mixed(x.astype(dtype)).astype(np.int64), expected)
    np.testing.assert_array_equal(relay(x).full(), (x + 1) * 2)
