"""Keeps the names by which earlier releases' pickles find their functions and classes."""

import sys

from . import ops
from ._arrays import array, conversions
from ._launch import compiled, kernel, pictures

for _module in array, conversions, compiled, kernel, pictures:
    sys.modules[f"heddle._{_module.__name__.rpartition('.')[2]}"] = _module

for _name in "cross_entropy", "gated", "norms", "rope", "scaled_matmul":
    sys.modules[f"heddle.ops._{_name}"] = ops
vars(sys.modules["heddle.ops._attention"])["attention"] = ops.attention
