"""Integers with symbols. Arithmetic gives a plain `int` wherever the symbols cancel."""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeAlias

from ..._errors import CompileError

if TYPE_CHECKING:
    from .nodes import Place

_SYMBOL, _QUOTIENT, _COORDINATE = range(3)

#: A kind, and then an index or the terms of a dividend and a divisor.
_Atom: TypeAlias = tuple[Any, ...]
_Terms: TypeAlias = tuple[tuple[tuple[_Atom, ...], int], ...]


class Size:
    """A polynomial in the symbols `s0`, `s1` ..., the coordinates `d0`, `d1` ... and quotients.

    `==` compares forms: equal sizes are equal at all values, and unequal ones may be. Anything that
    depends on the values is a question for `Symbols`.
    """

    __slots__ = ("terms",)

    def __init__(self, terms: _Terms) -> None:
        self.terms = terms

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.terms)

    def __bool__(self) -> NoReturn:
        raise TypeError(f"whether {self} is zero depends on the symbols")

    def __add__(self, other: Extent) -> Extent:
        if not isinstance(other, int | Size):
            return NotImplemented
        return _collect(self.terms + _terms(other))

    def __mul__(self, other: Extent) -> Extent:
        if not isinstance(other, int | Size):
            return NotImplemented
        return _collect(
            (tuple(sorted(x + y)), m * n) for x, m in self.terms for y, n in _terms(other)
        )

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + -other

    def __rsub__(self, other: int) -> Extent:
        return -self + other

    def __floordiv__(self, other: Extent) -> Extent:
        return floordiv(self, other)

    def __rfloordiv__(self, other: int) -> Extent:
        return floordiv(other, self)

    def __mod__(self, other: Extent) -> Extent:
        return self - other * floordiv(self, other)

    def __rmod__(self, other: int) -> Extent:
        return other - self * floordiv(other, self)

    def __repr__(self) -> str:
        return _text(self.terms, "s{}".format)


Extent: TypeAlias = int | Size
Shape: TypeAlias = tuple[Extent, ...]


def _terms(x: Extent) -> _Terms:
    if isinstance(x, Size):
        return x.terms
    return (((), x),) if x else ()


def _collect(terms: Iterable[tuple[tuple[_Atom, ...], int]]) -> Extent:
    sums: dict[tuple[_Atom, ...], int] = {}
    for atoms, factor in terms:
        sums[atoms] = sums.get(atoms, 0) + factor
    # Falling by degree, the first term of a product is the product of the first terms.
    kept = sorted((term for term in sums.items() if term[1]), key=lambda t: (-len(t[0]), t[0]))
    return Size(tuple(kept)) if kept and kept[0][0] else sums.get((), 0)


def _text(terms: _Terms, name: Callable[[int], str]) -> str:
    def atom_text(atom: _Atom) -> str:
        if atom[0] == _QUOTIENT:
            return f"floordiv({_text(atom[1], name)}, {_text(atom[2], name)})"
        return name(atom[1]) if atom[0] == _SYMBOL else f"d{atom[1]}"

    text = ""
    for atoms, factor in terms:
        factors = [str(abs(factor))] * (abs(factor) != 1 or not atoms) + [*map(atom_text, atoms)]
        sign = (" - " if factor < 0 else " + ") if text else "-" * (factor < 0)
        text += sign + " * ".join(factors)
    return text or "0"


def _atom(*atom: Any) -> Size:
    return Size((((atom,), 1),))


def symbol(index: int) -> Size:
    return _atom(_SYMBOL, index)


def symbol_index(x: Extent) -> int | None:
    """Which symbol `x` is, if it is one alone."""
    match _terms(x):
        case ((((kind, index),), 1),) if kind == _SYMBOL:
            return int(index)
    return None


_COORDINATES = tuple(_atom(_COORDINATE, index) for index in range(64))


def coordinates(rank: int) -> tuple[Size, ...]:
    """`d0`, `d1` ..., of which the indices of a view are linear functions."""
    return _COORDINATES[:rank]


def floordiv(x: Extent, y: Extent) -> Extent:
    """Rounds down, and gives 0 for a divisor of 0."""
    if isinstance(y, Size):
        return 0 if x == 0 else _atom(_QUOTIENT, _terms(x), y.terms)
    if y == 0 or isinstance(x, int):
        return x // y if y else 0
    whole = _collect((atoms, n // y) for atoms, n in x.terms if n % y == 0)
    rest = _collect((atoms, n) for atoms, n in x.terms if n % y)
    return whole + (rest // y if isinstance(rest, int) else _atom(_QUOTIENT, rest.terms, _terms(y)))


def cdiv(x: Extent, y: Extent) -> Extent:
    """Rounds up. `y` is positive."""
    return floordiv(x + y - 1, y)


def exact_div(x: Extent, y: Extent) -> Extent | None:
    """The polynomial that gives `x` when multiplied by `y`."""
    if y == 0:
        return None
    leader, leading = _terms(y)[0]
    quotient: Extent = 0
    while x != 0:
        atoms, factor = _terms(x)[0]
        if factor % leading or Counter(leader) - Counter(atoms):
            return None
        left = tuple(sorted((Counter(atoms) - Counter(leader)).elements()))
        step = _collect([(left, factor // leading)])
        quotient, x = quotient + step, x - step * y
    return quotient


def product(sizes: Iterable[Extent]) -> Extent:
    result: Extent = 1
    for size in sizes:
        result *= size
    return result


def row_major(shape: Sequence[Extent]) -> Shape:
    return tuple(product(shape[dim + 1 :]) for dim in range(len(shape)))


def strides_in_order(shape: Sequence[Extent], order: Sequence[int]) -> Shape:
    """Those of a dense tensor whose dimensions lie in this order, from the outermost."""
    strides = row_major([shape[dim] for dim in order])
    return tuple(strides[order.index(dim)] for dim in range(len(shape)))


def address(strides: Sequence[Extent]) -> Extent:
    """How far each element is from the first, as a function of its `coordinates`."""
    return sum(n * dim for n, dim in zip(strides, coordinates(len(strides)), strict=True))


def _substitute(terms: _Terms, kind: int, values: Sequence[Extent]) -> Extent:
    total: Extent = 0
    for atoms, factor in terms:
        term: Extent = factor
        for atom in atoms:
            if atom[0] == _QUOTIENT:
                term *= floordiv(*(_substitute(part, kind, values) for part in atom[1:]))
            else:
                term *= values[atom[1]] if atom[0] == kind else _atom(*atom)
        total += term
    return total


def evaluate(x: Extent, symbols: Sequence[int]) -> int:
    value = x if isinstance(x, int) else _substitute(x.terms, _SYMBOL, symbols)
    assert isinstance(value, int), "a size with coordinates has no value"
    return value


def with_coordinates(x: Extent, values: Sequence[Extent]) -> Extent:
    return x if isinstance(x, int) else _substitute(x.terms, _COORDINATE, values)


def slope(x: Extent, dim: int) -> Extent:
    """The factor of one coordinate in a linear function of them."""
    last = ((_COORDINATE, dim),)
    return _collect((atoms[:-1], n) for atoms, n in _terms(x) if atoms[-1:] == last)


def to_json(x: Extent) -> Any:
    """An integer, or a list of terms: each is a factor and then symbols' indices or quotients."""

    def terms(given: _Terms) -> Any:
        return [
            [n, *(a[1] if a[0] == _SYMBOL else [*map(terms, a[1:])] for a in atoms)]
            for atoms, n in given
        ]

    return x if isinstance(x, int) else terms(x.terms)


def from_json(x: Any, symbols: int) -> Extent:
    def atom(given: Any) -> Extent:
        if isinstance(given, list):
            return floordiv(*(from_json(part, symbols) for part in given))
        return symbol(range(symbols).index(given))

    if isinstance(x, int):
        return x
    return sum(operator.index(n) * product(map(atom, atoms)) for n, *atoms in x)


def _is_never_negative(terms: _Terms) -> bool:
    return all(
        factor > 0
        and all(_is_never_negative(part) for a in atoms if a[0] == _QUOTIENT for part in a[1:])
        for atoms, factor in terms
    )


class Guard(NamedTuple):
    """That a size is zero ("=="), is not ("!="), or is at least zero (">=")."""

    size: Size
    relation: str

    def holds(self, symbols: Sequence[int]) -> bool:
        value = evaluate(self.size, symbols)
        return value >= 0 if self.relation == ">=" else (value == 0) == (self.relation == "==")

    @property
    def conditions(self) -> Shape:
        """Sizes that are all at least zero just where it holds."""
        if self.relation == "!=":
            return (floordiv(self.size, self.size) - 1,)
        return (self.size, -self.size) if self.relation == "==" else (self.size,)

    def text(self, names: Mapping[int, str]) -> str:
        """With each term on the side where it is positive."""
        left = _collect(term for term in self.size.terms if term[1] > 0)
        sides = named(left, names), named(left - self.size, names)
        if isinstance(left, int):
            return f"{sides[1]} {self.relation.replace('>', '<')} {sides[0]}"
        return f"{sides[0]} {self.relation} {sides[1]}"


class Shard(NamedTuple):
    """An extent that differs among ranks: what `axes` leave of `whole`."""

    whole: Extent
    axes: tuple[str, ...]
    #: All that a rank may have, rising.
    values: tuple[int, ...]


def _symbols_in(terms: _Terms) -> Iterator[int]:
    for atom in (atom for atoms, _ in terms for atom in atoms):
        if atom[0] == _QUOTIENT:
            yield from _symbols_in(atom[1] + atom[2])
        elif atom[0] == _SYMBOL:
            yield atom[1]


class Symbols:
    """The symbols of a graph, and what has been assumed about them.

    Each question is answered at the typical values. Unless the answer is the same at all values, it
    leaves a guard, and the graph is right only where its guards hold.
    """

    def __init__(self) -> None:
        self.values: list[int] = []
        self.names: dict[int, str] = {}
        #: Whether the user chose the names.
        self.is_declared = False
        #: For some symbols, a value that tiles are better chosen for than the one that was traced.
        self.preferred: dict[int, int] = {}
        #: In order, each with what `blame` said when it was made.
        self.guards: dict[Guard, Place | None] = {}
        #: The symbols that are functions of earlier ones.
        self.derived: dict[int, tuple[Callable[..., int], Shape]] = {}
        #: The symbols that differ among ranks. No guard can be left on them.
        self.shards: dict[int, Shard] = {}
        self._shard_symbols: dict[tuple[Extent, tuple[str, ...]], Size] = {}
        self.blame: Callable[[], Place | None] = lambda: None

    def new(self, typical: int, name: str | None = None) -> Size:
        """A symbol, which must become an extent, a stride or the value of some argument."""
        self.values.append(typical)
        if name is not None:
            self.names[len(self.values) - 1] = name
        return symbol(len(self.values) - 1)

    def shard(self, shard: Shard) -> Size:
        """A symbol, which a `coll.split` must bind."""
        if shard[:2] not in self._shard_symbols:
            self.shards[len(self.values)] = shard
            self._shard_symbols[shard[:2]] = self.new(shard.values[-1])
        return self._shard_symbols[shard[:2]]

    def shards_in(self, x: Extent) -> dict[int, Shard]:
        if not self.shards:
            return {}
        return {at: self.shards[at] for at in _symbols_in(_terms(x)) if at in self.shards}

    def _ranks(self, x: Extent) -> Iterator[list[int]]:
        """The symbols, at each choice of the shards that `x` depends on."""
        shards, values = self.shards_in(x), list(self.values)
        for choice in itertools.product(*(each.values for each in shards.values())):
            for index, value in zip(shards, choice, strict=True):
                values[index] = value
            yield values

    def values_of(self, x: Extent) -> Iterator[int]:
        """Those that it may have on some rank."""
        return (evaluate(x, values) for values in self._ranks(x))

    def refuse_shards(self, x: Extent) -> None:
        for shard in self.shards_in(x).values():
            raise CompileError(
                f"this depends on an extent that is not the same on all ranks: "
                f"{self.show(shard.whole)} cut along {', '.join(map(repr, shard.axes))} gives "
                f"{shard.values[0]} to {shard.values[-1]}\n"
                "all ranks run one program, so pass x.shape[i] on without making an int of it or "
                "branching on it; or pad the tensor so that the ranks divide it"
            )

    def typical(self, x: Extent) -> int:
        """For choices that change only speed: it leaves no guard."""
        return evaluate(x, self.values)

    def _assume(self, size: Extent, relation: str) -> None:
        if not isinstance(size, Size) or Guard(size, relation) in self.guards:
            return
        if not self.shards_in(size):
            self.guards[Guard(size, relation)] = self.blame()
        elif not all(map(Guard(size, relation).holds, self._ranks(size))):
            self.refuse_shards(size)

    def equal(self, x: Extent, y: Extent) -> bool:
        difference = 0 if x == y else x - y
        answer = self.typical(difference) == 0
        if answer or not any(_is_never_negative(_terms(d - 1)) for d in (difference, -difference)):
            self._assume(difference, "==" if answer else "!=")
        return answer

    def at_most(self, x: Extent, y: Extent) -> bool:
        answer = self.typical(y - x) >= 0
        room = y - x if answer else x - y - 1
        if not _is_never_negative(_terms(room)):
            self._assume(room, ">=")
        return answer

    def fix(self, x: Extent) -> int:
        """The value of `x`, for a graph that is then right at no other."""
        value = self.typical(x)
        self._assume(x - value, "==")
        return value

    def derive(self, function: Callable[..., int], *sizes: Extent) -> Extent:
        """Any function of sizes that is never negative, as a symbol that Python computes."""
        value = function(*map(self.typical, sizes))
        if all(isinstance(size, int) for size in sizes):
            return value
        for size in sizes:
            self.refuse_shards(size)
        for index, recipe in self.derived.items():
            if recipe == (function, sizes):
                return symbol(index)
        self.derived[len(self.values)] = function, sizes
        return self.new(value)

    def maximum(self, x: Extent, y: Extent) -> Extent:
        """Of any two sizes, without a guard."""
        if _is_never_negative(_terms(x - y)):
            return x
        if _is_never_negative(_terms(y - x)):
            return y
        if x == 0 or y == 0 or _is_never_negative(_terms(x)) or _is_never_negative(_terms(y)):
            return self.derive(max, x, y)
        return x + self.derive(max, y - x, 0)

    def minimum(self, x: Extent, y: Extent) -> Extent:
        if _is_never_negative(_terms(x - y)) or _is_never_negative(_terms(y - x)):
            return x + y - self.maximum(x, y)
        if _is_never_negative(_terms(x)) and _is_never_negative(_terms(y)):
            return self.derive(min, x, y)
        return x - self.derive(max, x - y, 0)

    def reason(self, guard: Guard) -> str:
        return f"{self.guards[guard] or 'the graph'} relies on {guard.text(self.names)}"

    def show(self, x: Extent | Sequence[Extent]) -> str:
        """For messages: by the names that the user gave the symbols, or else as numbers."""
        if not isinstance(x, int | Size):
            return f"({', '.join(map(self.show, x))}{',' * (len(x) == 1)})"
        if self.shards_in(x):
            return f"{min(self.values_of(x))}..{max(self.values_of(x))}"
        return named(x, self.names) if self.is_declared else str(self.typical(x))


def named(x: Extent, names: Mapping[int, str]) -> str:
    return _text(_terms(x), lambda index: names.get(index, f"s{index}"))
