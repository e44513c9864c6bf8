"""`print` and `assert` in kernels."""

import numpy as np
import pytest
from support import counting

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


def test_print(capsys):
    @hd.kernel
    def show(x, n, scale, big):
        tile = x.load((0, 0), (2, 3))
        print("n is", n, scale, n > 1, big[0].load(), tile.dtype, tile.shape, x.shape)
        print(f"{n:04d} {scale * 3:.2f} {tile[0, 0]}" + ' "é" \\ %s {}', None, sep="|")
        print()
        print(tile.to(hd.int8))
        print(f"{tile[1]:.1f}", tile[0] > 1.5)

    x = counting(2, 3, dtype=np.float32) + np.float32(0.1)
    show[1](x, 42, 0.1, np.array([2**64 - 1], np.uint64))
    assert capsys.readouterr().out.splitlines() == [
        "n is 42 0.1 True 18446744073709551615 float32 (2, 3) (2, 3)",
        '0042 0.30 1.1 "é" \\ %s {}|None',
        "",
        "[[1 2 3]",
        " [4 5 6]]",
        "[4.1 5.1 6.1] [False  True  True]",
    ]


def test_each_block_prints_once_and_in_order(capsys):
    @hd.kernel
    def count():
        for i in range(hd.block_id(0)):
            print(hd.block_id(0), i, hd.sum(hd.arange(500)))

    count[4]()
    lines = capsys.readouterr().out.splitlines()
    by_block = sorted(lines, key=lambda line: line[0])
    assert by_block == [f"{block} {i} 124750" for block in range(4) for i in range(block)]


@hd.kernel
def checked(x, limit):
    tile = x.load(hd.block_id(0) * 50, 50)
    assert tile >= 0
    assert hd.max(tile) < limit, f"{hd.max(tile)} is not below {limit}"
    if limit == 1000:
        assert False, "unreachable"  # noqa: B011


def test_assert():
    x = counting(130)
    checked[3](x, 131)
    with pytest.raises(hd.KernelError, match=r"test_print_assert.py:\d+: .*130 is not below 101"):
        checked[3](x, 101)
    with pytest.raises(hd.KernelError, match="unreachable"):
        checked[3](x, 1000)
    x[77] = -1
    with pytest.raises(hd.KernelError, match="tile >= 0"):
        checked[3](x, 131)
    checked[1](x, 131)
