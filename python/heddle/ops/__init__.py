"""Common operations on whole tensors, written in the kernel language.

Each takes NumPy arrays or DLPack tensors with any strides, and returns a new contiguous array of
the same kind as its first argument. With PyTorch tensors, each but `scaled_matmul` and those of a
paged cache is differentiable.
"""

from types import FunctionType

from .._frameworks import dynamo_library, traced_as
from ._attention.arrays import attention
from ._experts.grouped_matmul import grouped_linear, grouped_matmul
from ._experts.lora import lora
from ._experts.moe import moe
from ._experts.routing import route
from ._flex.attention import flex_attention
from ._flex.block_masks import block_mask
from ._paged.append import append_pages, empty_pages
from ._paged.attention import paged_attention
from ._products.matmul import linear, matmul
from ._products.scaled_matmul import scaled_matmul
from ._recurrent.linear_attention import gated_linear_attention
from ._recurrent.lstm import lstm_cell
from ._rows.cross_entropy import cross_entropy
from ._rows.gated import geglu, swiglu
from ._rows.norms import layer_norm, rms_norm
from ._rows.rope import rope
from ._rows.softmax import softmax

__all__ = [
    "append_pages",
    "attention",
    "block_mask",
    "cross_entropy",
    "empty_pages",
    "flex_attention",
    "gated_linear_attention",
    "geglu",
    "grouped_linear",
    "grouped_matmul",
    "layer_norm",
    "linear",
    "lora",
    "lstm_cell",
    "matmul",
    "moe",
    "paged_attention",
    "rms_norm",
    "rope",
    "route",
    "scaled_matmul",
    "softmax",
    "swiglu",
]

for _name in __all__:
    if isinstance(_function := globals()[_name], FunctionType):
        # A pickle then names it here, wherever its source lies.
        _function.__module__ = __name__
        if _function is not block_mask:
            traced_as(dynamo_library(_name))(_function)
