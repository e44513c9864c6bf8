"""Checkpoints of a training run, which survive crashes and load on any mesh.

docs/resuming.md is the manual. Importing this package imports PyTorch.
"""

from ._loading import load, verify
from ._manager import Manager, save
from ._objects import PerRank, RandomState

__all__ = ["Manager", "PerRank", "RandomState", "load", "save", "verify"]
