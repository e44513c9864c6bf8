"""Seeded random programs of loops, branches and exits, against Python running the same text."""

import itertools
import random
import runpy

import numpy as np
import pytest

import heddle as hd

VARIABLES = ["a", "b", "c", "d"]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = itertools.count()

    def term(self):
        return self.random.choice([*VARIABLES, *VARIABLES, "1", "2", "5"])

    def condition(self):
        simple = f"({self.term()} + {self.term()}) % {self.random.choice([2, 3])} == 0"
        options = [simple] * 4 + [
            f"{simple} and {self.term()} > 3",
            f"not {self.term()} or {simple}",
        ]
        return self.random.choice([*options, "True", "False"])

    def block(self, depth, in_loop):
        lines = [
            x for _ in range(self.random.randint(1, 3)) for x in self.statement(depth, in_loop)
        ]
        if depth < 3 and self.random.random() < 0.25:
            exits = ["return a, b + 1, c, 3", *["break", "continue"] * in_loop * 2]
            lines.append(self.random.choice(exits))
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        choice, name = self.random.choice, self.random.choice(VARIABLES)
        kind = choice(["set", "set", "if", "if", "for", "while"]) if depth else "set"
        if kind == "set":
            return [
                f"{name} = " + choice([f"({self.term()} * 7 + {self.term()}) % 101", self.term()])
            ]
        if kind == "if":
            head = [f"if {self.condition()}:"]
        elif kind == "for":
            ranges = ["range(3)", "hd.unroll(2)", f"range({self.term()} % 4)"]
            head = [f"for {name} in {choice([*ranges, f'range({self.term()} % 5, 0, -2)'])}:"]
        else:
            fuel = f"fuel{next(self.counters)}"
            test = choice([f"{fuel} > 0", f"{fuel} > 0 and ({self.condition()})", "True"])
            head = [f"{fuel} = " + choice(["2", f"{self.term()} % 4"]), f"while {test}:"]
            head += [f"    {fuel} -= 1", f"    if {fuel} < 0: break"]
        lines = head + self.block(depth - 1, in_loop or kind != "if")
        if self.random.random() < 0.3:
            lines += ["else:", *self.block(depth - 1, in_loop)]
        return lines

    def program(self):
        lines = ["import heddle as hd", "def f(a, b):", "    c, d = 0, 3"]
        return "\n".join([*lines, *self.block(3, False), "    return a, b, c, d", ""])


@hd.kernel
def tabulate(out, functions: hd.Const):
    a, b = hd.block_id(0), hd.block_id(1)
    for i, f in enumerate(functions):
        for j, result in enumerate(f(a, b)):
            out[i, a, b, j].store(result)


@pytest.mark.parametrize("batch", range(3))
def test_random_programs(target, batch, tmp_path):
    paths = [tmp_path / f"program_{seed}.py" for seed in range(batch * 10, batch * 10 + 10)]
    for seed, path in enumerate(paths, batch * 10):
        path.write_text(Writer(seed).program())
    functions = tuple(runpy.run_path(str(path))["f"] for path in paths)
    out = np.zeros((len(functions), 5, 4, 4), np.int64)
    tabulate[5, 4](out, functions)
    for path, f, results in zip(paths, functions, out, strict=True):
        expected = [[list(f(a, b)) for b in range(4)] for a in range(5)]
        assert results.tolist() == expected, path.read_text()
