"""The operators that are rewritten into others before anything is lowered."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions

from .compositions import COMPOSITIONS
from .random import dropout
from .registry import LOWERINGS, aten

# Those of PyTorch's that its core set leaves out.
_MORE = """
    _addmm_activation _batch_norm_no_update _batch_norm_with_update_functional batch_norm_backward
    dist linalg_vector_norm native_batch_norm tril_indices triu_indices rrelu_with_noise_backward
    upsample_bicubic2d upsample_bilinear2d upsample_trilinear3d as_strided_copy cauchy geometric
    log_normal
"""


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """The table for AOTAutograd. An operator that has a lowering is never decomposed."""
    more = get_decompositions([getattr(aten, name) for name in _MORE.split()])
    table = _core_aten_decompositions_post_autograd() | more | COMPOSITIONS
    table[aten.native_dropout.default] = dropout
    return {operator: rule for operator, rule in table.items() if operator not in LOWERINGS}
