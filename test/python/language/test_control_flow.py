"""Loops, branches and early exits. The reference is the same function, run by Python."""

import itertools

import numpy as np
import pytest
from support import assert_same, check, counting

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


@hd.kernel
def tabulate(inputs, outputs, f: hd.Const, arity: hd.Const):
    row = hd.block_id(0)
    results = f(*[inputs[row, i].load() for i in range(arity)])
    for i, result in enumerate(results):
        outputs[row, i].store(result)


def check_like_python(f, *domains):
    inputs = list(itertools.product(*domains))
    expected = [list(f(*arguments)) for arguments in inputs]
    outputs = np.zeros((len(inputs), len(expected[0])), np.int64)
    tabulate[len(inputs)](np.array(inputs, np.int64), outputs, f, len(domains))
    assert dict(zip(inputs, outputs.tolist(), strict=True)) == dict(
        zip(inputs, expected, strict=True)
    )


def digest(numbers):
    result = 0
    for i in numbers:
        result = (result * 31 + i % 1009 + 1) % 1000003
    return result


def test_ranges():
    def f(a, b, step):
        constant = range(a, b), range(a, b, 3), range(a, b, -1), range(a, b, -4), range(9, 0, -2)
        backward = reversed(range(a, b)), reversed(range(a, b, step))
        return [digest(r) for r in (*constant, *backward, range(a, b, step))]

    check_like_python(f, [-3, 0, 7], [-6, 0, 1, 8], [-3, -1, 1, 2, 100])


def test_ranges_at_the_ends_of_int64():
    def f(a, b, step):
        return (digest(range(a, b, step)),)

    check_like_python(f, [-(2**63), 2**63 - 1], [-(2**63), 5, 2**63 - 1], [2**62 + 1, -(2**63)])


def test_a_run_time_step_of_zero_gives_no_iteration():
    check(lambda a, step: [digest(range(a, 5, step)), digest(range(5, a, step))], [0, 0], [0, 0])


def test_the_variable_after_its_loop():
    def f(n, m):
        earlier = -1
        for earlier in range(n):  # noqa: B007
            pass
        for fresh in range(4, n, 2):  # noqa: B007
            pass
        for doubled in range(3):
            doubled *= 2
        seen = 0
        for outer in range(2):
            for inner in range(7, m - 9 * outer):  # noqa: B007
                pass
            seen = 100 * seen + inner
        for unrolled in hd.unroll(5, 5):  # noqa: B007
            pass
        return earlier, fresh, doubled, seen, unrolled

    check(f, [9, 10], [8, 8, 4, 909, 5])
    check(f, [0, 0], [-1, 4, 4, 707, 5])


def test_break_continue_and_else():
    def f(n, stop, skip):
        total = 0
        for i in range(n):
            if i == skip:
                continue
            for j in range(i):
                if j + i == stop:
                    break
                total += j
            else:
                total += 1000
                continue
            if total % 2:
                break
            total += 7
        else:
            total = -total
        return (total,)

    check_like_python(f, [0, 1, 6], [-1, 1, 4, 5], [-1, 2])


def test_while():
    def f(n):
        steps = 0
        while n > 1:
            n = 3 * n + 1 if n % 2 else n // 2
            steps += 1
        root = 0
        while True:
            square = root * root
            if square >= steps:
                break
            root += 1
        done, left = False, steps
        while not done:
            done = (left := left - 10) < 0
        return steps, root, square, left

    check_like_python(f, [0, 1, 6, 27])


def test_returns_from_a_helper():
    def factor(n):
        if n < 2:
            return 0, 0
        for p in range(2, n):
            q = 2
            while p * q <= n:
                if p * q == n:
                    return p, q
                q += 1
        return 1, n

    def first_multiple(n):
        while True:
            n += 1
            if n % 7 == 0:
                return n

    check_like_python(lambda n: (*factor(n), first_multiple(n)), [1, 2, 9, 13, 34])


def test_an_early_return_from_the_kernel():
    @hd.kernel
    def partial(out, n):
        block = hd.block_id(0)
        if block >= n:
            return
        width = 4
        for i in range(3):
            out[block].store(i * width, hd.full(width, i + 1))
            if i == block:
                return
        out[block, 12].store(9)

    out = np.zeros((5, 13), np.int64)
    partial[5](out, 4)
    full = [1] * 4 + [2] * 4 + [3] * 4 + [9]
    assert out.tolist() == [full[:count] + [0] * (13 - count) for count in (4, 8, 12, 13, 0)]


def test_unrolled_loops_with_run_time_exits():
    def f(a, b):
        total = 0
        for i in hd.unroll(5):
            if i == a:
                continue
            total += (1, 20, 300, 4000, 50000)[i]
            if i == b:
                break
        else:
            total *= 2
        return total, i

    check_like_python(f, [0, 2, 4], [0, 2, 4, 9])


def test_boolean_operators():
    def f(a, b):
        chained = 0 <= a < b <= 3
        values = a and b, a or b, a or b or 7, not a, a in (1, 3), (a, b) == (1, 2)
        return *values, chained, 5 if a > 0 and (b or not a) else 6, any([a, b]), all((a, b))

    check_like_python(f, [-1, 0, 1], [0, 2, 4])


def test_boolean_operators_stop_early():
    @hd.kernel
    def lazy(counters, flag):
        if flag and counters.atomic_add(0, 1) == 0:
            counters[2].store(1)
        _ = flag or counters.atomic_add(1, 1) > 0

    for flag, expected in ((True, [1, 0, 1]), (False, [0, 1, 0])):
        counters = np.zeros(3, np.int32)
        lazy[1](counters, flag)
        assert counters.tolist() == expected


@pytest.mark.parametrize("n", [0, 3])
def test_a_python_number_adopts_what_it_is_assigned(n):
    def f(x, small, n):
        total, best, wrapped, count, widened, mean = 0, -float("inf"), 0, 0, 0, 0
        for i in range(n):
            for _ in range(2):
                total += x
                wrapped += small
            best = hd.maximum(best, x[i])
            widened += small + count
            count += 1
            mean += i / 2
        return total, best, wrapped, count, widened, mean, x if n else 1

    x, small = counting(5, dtype=np.float16), np.array([100, 1], np.int8)
    widened = small.astype(np.int64) * n + sum(range(n))
    expected = [x * 2 * n, np.float16(n or -np.inf), small * np.int8(2 * n), n, widened, n / 2]
    check(f, [x, small, n], [*expected, x if n else np.ones_like(x)])


def test_tuples_lists_and_dicts_are_carried():
    def f(n):
        pair, parts, state = (0, 1), [0, 0, 0], {"sum": 0, "name": "x"}
        for i in range(n):
            pair = pair[1], pair[0] + pair[1]
            parts = [part + i * k for k, part in enumerate(parts)]
            state = {**state, "sum": state["sum"] + i}
        return *pair, *parts, state["sum"], state["name"] == "x"

    check_like_python(f, [0, 1, 10])


def test_lists_and_dicts_are_changed_in_place():
    def f(n):
        sums, recent, counts, later = [0] * 3, [0, 0], {"odd": 0}, []
        if n == 1:
            return (0,) * 8
        for i in range(n):
            for j in hd.unroll(3):
                sums[j] += i * j
            if i % 2:
                counts["odd"] += 1
                recent.append(i)
                recent.pop(0)
        for j, total in enumerate(sums):
            sums[j] = total + 1
        later += [sum(sums)]
        later.append(len(recent))
        return *sums, *recent, counts["odd"], *later

    check_like_python(f, [0, 1, 2, 7])


def test_a_list_is_shared_only_from_where_it_is_passed_on():
    def spread(items):
        return max(items) - min(items)

    def f(n):
        total = 0
        for i in range(n):
            sums = [i, 1]
            for k in range(n):
                for j in hd.unroll(2):
                    sums[j] += k * (j + 2)
            if i % 2:
                sums[0] *= 5
            total += spread(sums)
        kept = [total, 0]
        for i in range(n):
            kept[1] += i
        other = kept
        return spread(kept), *other

    check_like_python(f, [0, 1, 4])


def test_a_list_that_may_be_shared_cannot_change_in_a_loop():
    def before(n):
        items = [0]
        other = items
        for i in range(n):
            items[0] += i
        return other

    def on_one_path(n):
        items, other = [0], [0]
        if n > 1:
            other = items
        for i in range(n):
            items[0] += i
        return other

    def in_an_earlier_iteration(n):
        items, other, total = [0], [0], 0
        for i in range(n):
            items[0] += i
            total += other[0]
            other = items
        return (total,)

    for f in before, on_one_path, in_an_earlier_iteration:
        with pytest.raises(hd.CompileError, match="cannot change a shared list"):
            check_like_python(f, [3])


def test_what_is_not_really_carried_may_change_or_stay_constant():
    def f(x, n, halve=False):
        size, scratch = 4, x
        for _ in range(n):
            if halve:
                size = 2
            scratch = hd.zeros(size, hd.int8)
            x += hd.sum(scratch + 1)
        for _ in range(2):
            last = x[:size]
        return x, last

    x = counting(6)
    check(f, [x, 3], [x + 12, x[:4] + 12])


def test_branches_carry_tiles():
    @hd.kernel
    def variants(x, out):
        which, tile = hd.block_id(0), x.load((0, 0), (20, 20))
        if which == 0:
            tile = tile.T
        elif which == 1:
            while hd.max(tile) > 10:
                tile //= 2
        elif which == 2:
            tile = 0
        out[which].store((0, 0), tile)

    x, out = counting(20, 20), np.ones((4, 20, 20), np.int32)
    variants[4](x, out)
    assert_same(out, np.stack([x.T, x // 64, x * 0, x]))
