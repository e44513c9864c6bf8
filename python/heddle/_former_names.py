"""Keeps the names by which earlier releases' pickles find their functions and classes."""

import sys

from ._arrays import array, conversions
from ._launch import compiled, kernel, pictures

for _module in array, conversions, compiled, kernel, pictures:
    sys.modules[f"heddle._{_module.__name__.rpartition('.')[2]}"] = _module
