"""Writes a random case, a line at a time. Each line is run at once, and dropped if invalid."""

import contextlib
import math
import random
import re
from collections.abc import Callable, Sequence

from heddle._graph.ir.nodes import Node
from heddle._graph.ir.sizes import Extent, Shape, coordinates, exact_div, symbol

from .case import EXTENTS, Case, InvalidError, names_in, pruned
from .eager import Eager
from .functions import FUNCTIONS
from .launches import LAUNCHES
from .traced import Traced

_SHORT, _LONG = (1, 2, 3, 4, 5, 7, 8, 16), (17, 32, 33, 64, 100, 128, 130, 300, 1030, 5000)
_WIDE = ("float32", "float64")
_NUMBERS = (*_WIDE, "int32", "int64")
_DTYPES = (*["float32"] * 10, *_NUMBERS, "bfloat16", "bfloat16", "float16", "int8", "bool")
_LAYOUTS = (*["dense"] * 6, "transposed", "padded", "stepped", "unaligned")
_LAYOUTS += ("broadcast", "loose", "donated")


def _replaced(items: Sequence[Extent], axis: int, *new: Extent) -> Shape:
    return (*items[:axis], *new, *items[axis + 1 :])


def _function(indices: object, rank: int) -> str:
    return f"lambda {', '.join(map(str, coordinates(rank)))}: {indices}"


class _Writer:
    """Programs are written with every extent a symbol, so they are right for any values."""

    def __init__(self, seed: int) -> None:
        r = self.random = random.Random(seed)
        typical = tuple(r.choice(_LONG if r.random() < 0.3 else _SHORT) for _ in EXTENTS)
        if r.random() < 0.25:
            typical = tuple(r.choice((0, 1, 1, 2, n)) for n in typical)
        if r.random() < 0.15:
            typical = (r.choice((1030, 4096, 5000)), *r.choices(_SHORT[:5], k=len(EXTENTS) - 1))
        #: With few extents, values have like shapes and meet often.
        self.symbols = [symbol(index) for index in range(r.choice((1, 2, 2, 3, 4, 4)))]
        #: How strongly an operand is drawn to the latest values.
        self.locality = r.choice((0.2, 0.7, 0.7, 2))
        share = r.choice((0, 0, 0.5, 1))
        self.symbolic = tuple(r.random() < share for _ in EXTENTS)
        others = [
            tuple(
                r.choice((0, 1, n, n + 1, *_SHORT, 40)) if free else n
                for n, free in zip(typical, self.symbolic, strict=True)
            )
            for _ in range(2)
        ]
        self.runs = tuple(dict.fromkeys([typical, *others]))
        self.traced = Traced("cpu", typical, [True] * len(EXTENTS))
        self.machines = [*map(Eager, self.runs), self.traced]
        self.lines: list[str] = []
        self.values: dict[str, Node] = {}
        self.arguments: list[str] = []
        #: The variables that each value may depend on.
        self.sources: dict[str, set[str]] = {}

    def emit(self, call: str) -> str:
        name = f"v{len(self.lines)}"
        for machine in self.machines:
            machine.run(f"{name} = {call}")
        self.lines.append(f"{name} = {call}")
        self.values[name] = self.traced.names[name]
        self.sources[name] = {x for operand in names_in(call) for x in self.sources[operand]}
        return name

    def shape(self, x: str) -> Shape:
        return self.values[x].shape

    def dtype(self, x: str) -> str:
        return self.values[x].dtype.name

    def extent(self) -> Extent:
        r = self.random
        return r.choice(self.symbols) if r.random() < 0.85 else r.choice((0, 1, 1, 2, 3, 16))

    def axis(self, x: str) -> int:
        rank = len(self.shape(x))
        return rank - 1 if self.random.random() < 0.4 else self.random.randrange(rank)

    def recent(self, names: Sequence[str]) -> str:
        return names[-1 - min(int(self.random.expovariate(self.locality)), len(names) - 1)]

    def argument(self, dtype: str, shape: Shape) -> str:
        layout, seed = self.random.choice(_LAYOUTS), len(self.lines)
        self.arguments.append(self.emit(f'argument("{dtype}", {shape}, {seed}, "{layout}")'))
        return self.arguments[-1]

    def converted(self, x: str, dtypes: Sequence[str]) -> str:
        return x if self.dtype(x) in dtypes else self.emit(f'cast({x}, "{dtypes[0]}")')

    def viewed(self, x: str, indices: Sequence[Extent], shape: Shape) -> str:
        return self.emit(f"view({x}, {_function(tuple(indices), len(shape))}, {shape})")

    def pick(self, ranks: range = range(6), dtypes: Sequence[str] = _DTYPES) -> str:
        r = self.random
        fits = [x for x in self.values if len(self.shape(x)) in ranks]
        if fits and r.random() < 0.95:
            return self.converted(self.recent(fits), dtypes)
        rank = r.choice([n for n in (0, 1, 2, 2, 2, 2, 3, 3, 4) if n in ranks])
        return self.argument(r.choice(dtypes), tuple(self.extent() for _ in range(rank)))

    def spread(self, x: str, shape: Shape) -> list[Extent] | None:
        """The indices that permute and broadcast `x` to `shape`."""
        free = list(zip(coordinates(len(shape)), shape, strict=True))
        if self.random.random() < 0.3:
            self.random.shuffle(free)
        indices: list[Extent] = []
        for extent in self.shape(x):
            match = next((pair for pair in free if pair[1] == extent), None)
            if match:
                free.remove(match)
            elif extent != 1:
                return None
            indices.append(match[0] if match else 0)
        return indices

    def like(self, dtype: str, shape: Shape) -> str:
        """A value of this type, made of an earlier one if that can be."""
        r, chance = self.random, self.random.random()
        fits = {x: at for x in self.values if (at := self.spread(x, shape)) is not None}
        if chance < 0.03:
            number = r.choice((int, float))(r.randint(-2, 3))
            return self.viewed(self.emit(f'scalar("{dtype}", {number})'), (), shape)
        if chance < 0.06:
            return self.emit(f'constant("{dtype}", {shape}, {r.randint(-1, 2)})')
        if chance < 0.1:
            value = r.randint(-2, 2) + sum(r.randint(-1, 2) * d for d in coordinates(len(shape)))
            x = self.emit(f"index({_function(value, len(shape))}, {shape})")
            return self.converted(x, [dtype])
        if fits and chance < 0.7:
            x = r.choice(list(fits))
            x, indices = self.converted(x, [dtype]), fits[x]
        else:
            kept = [dim for dim in range(len(shape)) if r.random() < 0.8]
            x = self.argument(dtype, tuple(shape[dim] for dim in kept))
            indices = [coordinates(len(shape))[dim] for dim in kept]
        is_same = self.shape(x) == shape and tuple(indices) == coordinates(len(shape))
        return x if is_same else self.viewed(x, indices, shape)

    def twin(self, x: str) -> str:
        return self.like(self.dtype(x), self.shape(x))

    def slice_of(self, x: str) -> tuple[Shape, Shape]:
        """The indices and the shape of a view that reads no element twice."""
        axis, shape = self.axis(x), self.shape(x)
        n, dims = shape[axis], coordinates(len(shape))
        d = dims[axis]
        choices = [(d, n // 2), (d + n // 2, n - n // 2), (2 * d + 1, n // 2), (n - 1 - d, n)]
        index, count = self.random.choice([*choices, (n - 1 - 3 * d, (n + 2) // 3)])
        return _replaced(dims, axis, index), _replaced(shape, axis, count)

    # Each rule writes a few lines.

    def map(self) -> None:
        name = self.random.choice(list(FUNCTIONS))
        arity, *_, kind = FUNCTIONS[name]
        x = self.pick(dtypes=_WIDE if kind == "smooth" else (*_NUMBERS, "bfloat16", "float16"))
        operands = [x, *(self.twin(x) for _ in range(arity - 1))]
        self.random.shuffle(operands)
        self.emit(f'apply("{name}", {", ".join(operands)})')

    def cast(self) -> None:
        self.emit(f'cast({self.pick()}, "{self.random.choice(_DTYPES)}")')

    def reduce(self) -> None:
        r, x = self.random, self.pick(range(1, 6), _NUMBERS)
        axes = tuple(sorted({self.axis(x) for _ in range(r.choice((1, 1, 2, 3)))}))
        y = self.emit(f'reduce("{r.choice(("add", "add", "max", "min"))}", {x}, {axes})')
        if r.random() < 0.15:
            more = (*self.shape(y), self.extent())
            self.viewed(y, coordinates(len(more))[:-1], more)
        elif r.random() < 0.5:
            dims = coordinates(len(self.shape(x)))
            kept = [d for axis, d in enumerate(dims) if axis not in axes]
            self.emit(f'apply("subtract", {x}, {self.viewed(y, kept, self.shape(x))})')

    def normalize(self) -> None:
        x = self.pick(range(1, 6), _WIDE)
        self.emit(f"{self.random.choice(('softmax', 'center'))}({x}, {self.axis(x)})")

    def matmul(self) -> None:
        x = self.pick(range(2, 6), [dtype for dtype in _DTYPES if dtype != "bool"])
        *batch, m, k = self.shape(x)
        if self.random.random() < 0.7:
            self.emit(f"matmul({x}, {self.like(self.dtype(x), (*batch, k, self.extent()))})")
        else:
            self.emit(f"matmul({self.like(self.dtype(x), (*batch, self.extent(), m))}, {x})")

    def permute(self) -> None:
        x = self.pick(range(5))
        shape = [*self.shape(x), *[self.extent()] * (self.random.random() < 0.3)]
        order = self.random.sample(range(len(shape)), len(shape))
        indices = [coordinates(len(shape))[order.index(axis)] for axis in range(len(self.shape(x)))]
        self.viewed(x, indices, tuple(shape[axis] for axis in order))

    def slice(self) -> None:
        x = self.pick(range(1, 6))
        self.viewed(x, *self.slice_of(x))

    def window(self) -> None:
        """A sliding window, a diagonal, or one index."""
        x = self.pick(range(1, 5))
        axis, shape = self.axis(x), self.shape(x)
        rank, n, chance = len(shape), shape[axis], self.random.random()
        fewer = coordinates(rank - 1)
        if chance < 0.5 and n in (others := _replaced(shape, axis)):
            self.viewed(x, (*fewer[:axis], fewer[others.index(n)], *fewer[axis:]), others)
            return
        x = self.emit(
            f"pad({x}, {_replaced([0] * rank, axis, 1)}, {_replaced(shape, axis, n + 2)})"
        )
        if chance < 0.3:
            self.viewed(x, (*fewer[:axis], n, *fewer[axis:]), _replaced(shape, axis))
        else:
            *dims, tap = coordinates(rank + 1)
            self.viewed(x, _replaced(dims, axis, dims[axis] + tap), (*shape, 3))

    def reshape(self) -> None:
        r, x = self.random, self.pick(range(1, 5))
        axis, shape = self.axis(x), self.shape(x)
        end = min(axis + r.choice((1, 2, 2, 3)), len(shape))
        count = math.prod(shape[axis:end])
        factors = [1, 2, 3, *self.symbols]
        splits = [(n, rest) for n in factors if (rest := exact_div(count, n)) is not None]
        new = r.sample(r.choice(splits), 2) if end == axis + 1 or r.random() < 0.4 else [count]
        self.emit(f"reshape({x}, {(*shape[:axis], *new, *shape[end:])})")

    def pad(self) -> None:
        r, x = self.random, self.pick(range(1, 6))
        low = tuple(r.choice((0, 0, 0, 1, -1, 3, n // 2)) for n in self.shape(x))
        shape = tuple(r.choice((n, n, n + 1, n + 4, self.extent())) for n in self.shape(x))
        self.emit(f"pad({x}, {low}, {shape})")

    def resized(self, x: str, axis: int) -> Shape:
        return _replaced(self.shape(x), axis, self.extent())

    def concat(self) -> None:
        x = self.pick(range(1, 6))
        axis, count = self.axis(x), self.random.randint(1, 2)
        parts = [x, *(self.like(self.dtype(x), self.resized(x, axis)) for _ in range(count))]
        self.random.shuffle(parts)
        self.emit(f"concat({axis}, {', '.join(parts)})")

    def gather(self) -> None:
        x = self.pick(range(1, 6))
        axis = self.axis(x)
        self.emit(f"gather({x}, {axis}, {self.like('int64', self.resized(x, axis))})")

    def scatter(self) -> None:
        r, x = self.random, self.pick(range(1, 6), (*_NUMBERS, "bfloat16", "float16"))
        axis, kind = self.axis(x), r.choice(("add", "add", "set", "max", "min"))
        into, values = r.sample([x, self.like(self.dtype(x), self.resized(x, axis))], 2)
        at = self.like("int64", self.shape(values))
        self.emit(f'scatter("{kind}", {into}, {axis}, {at}, {values})')

    def lookup(self) -> None:
        """A checked gather or scatter, with a computed index on every dimension."""
        r, x = self.random, self.pick(range(1, 4), _NUMBERS)
        shape = tuple(self.extent() for _ in range(r.choice((0, 1, 2, 2, 3))))
        at = ", ".join(self.like("int64", shape) for _ in self.shape(x))
        if r.random() < 0.6:
            self.emit(f"lookup({x}, {at})")
        else:
            self.emit(f"put({x}, {self.like(self.dtype(x), shape)}, {r.random() < 0.5}, {at})")

    def assign(self) -> None:
        x = self.pick(range(1, 6))
        indices, shape = self.slice_of(x)
        values = self.like(self.dtype(x), shape)
        self.emit(f"assign({x}, {_function(indices, len(shape))}, {values})")

    def launch(self) -> None:
        name = self.random.choice([*LAUNCHES, "product", "product"])
        x = self.pick(range(2, 3), ["float32", "bfloat16"][: 1 + (name == "product")])
        operands = [x]
        if name == "product":
            operands.append(self.like(self.dtype(x), (self.shape(x)[1], self.extent())))
        elif name in ("axpy", "stripe", "deposit"):
            operands = self.random.sample([x, self.twin(x)], 2)
        self.emit(f'launch("{name}", {", ".join(operands)})')

    def variable(self) -> None:
        x = self.emit(f"variable({self.pick(dtypes=(*_WIDE, 'bfloat16'))})")
        self.sources[x].add(x)

    def gradient(self) -> None:
        outputs = [
            y for y, node in self.values.items() if self.sources[y] and node.dtype.kind == "float"
        ]
        if outputs:
            y = self.recent(outputs)
            x = self.random.choice(sorted(self.sources[y]))
            self.emit(f"gradient({y}, {self.twin(y)}, {x})")

    def recompute(self) -> None:
        """Repeats the last few lines inside a region."""
        calls = dict(line.split(" = ", 1) for line in self.lines[-3:])
        inner = {x: call for x, call in calls.items() if not re.match("argument|variable", call)}
        if inner:
            text = list(inner)[-1]
            for name, call in reversed(inner.items()):
                text = re.sub(rf"\b{name}\b", call, text)
            self.emit(f"recompute(lambda: {text})")

    def finish(self) -> None:
        r = self.random
        computed = [x for x in self.values if x not in self.arguments]
        used = {x for line in self.lines for x in names_in(line)[1:]}
        leaves = [x for x in computed if x not in used][-4:]
        endings = []
        rate = r.choice((0, 0.15, 0.8))
        for x in list(self.arguments):
            if r.random() < rate and '"broadcast"' not in self.lines[int(x[1:])]:
                kind = self.dtype(x), self.shape(x)
                fits = [y for y in computed if (self.dtype(y), self.shape(y)) == kind]
                with contextlib.suppress(InvalidError):
                    y = self.recent(fits) if fits and r.random() < 0.7 else self.twin(x)
                    endings.append(f"update({x}, {y})")
        for x in [*leaves, *r.choices(list(self.values), k=r.choice((0, 0, 1, 2)))]:
            endings.append(f'result({x}, "{r.choice(("dense", "dense", "dense", "transposed"))}")')
        self.lines += endings


_RULES: dict[Callable[[_Writer], None], float] = {
    _Writer.map: 8,
    _Writer.cast: 1.5,
    _Writer.reduce: 4,
    _Writer.normalize: 1.5,
    _Writer.matmul: 3,
    _Writer.permute: 2,
    _Writer.slice: 2,
    _Writer.window: 1,
    _Writer.reshape: 3,
    _Writer.pad: 1,
    _Writer.concat: 1,
    _Writer.gather: 1,
    _Writer.scatter: 1,
    _Writer.lookup: 1,
    _Writer.assign: 1,
    _Writer.launch: 3,
}
_GRADIENT_RULES = {_Writer.variable: 1.5, _Writer.gradient: 2, _Writer.recompute: 2}


def generate(seed: int) -> Case:
    writer = _Writer(seed)
    r = writer.random
    # Each program has only some of the rules, so that those meet each other often.
    rules = {rule: weight for rule, weight in _RULES.items() if r.random() < 0.6}
    rules[_Writer.map] = _RULES[_Writer.map]
    differentiates = r.random() < 0.4
    if differentiates:
        rules |= _GRADIENT_RULES
    steps = r.choices(list(rules), list(rules.values()), k=r.randint(2, r.choice((6, 12, 24))))
    if differentiates:
        steps = [_Writer.variable, *steps, _Writer.gradient]
    for rule in steps:
        for _ in range(5):
            with contextlib.suppress(InvalidError):
                rule(writer)
                break
    if writer.values:
        writer.finish()
    return Case(seed, pruned(writer.lines), writer.runs, writer.symbolic)
