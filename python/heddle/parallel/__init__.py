"""Transformer layers, ZeRO and pipelines, as placements on the code of one device."""

from ._experts import expert_weight, moe
from ._layers import attention, column_linear, cross_entropy, embedding, gated_mlp, row_linear
from ._pipeline import accumulate, stages
from ._placing import attention_weights, column_weight, mlp_weights, row_weight, tokens
from ._ring import ring_attention
from ._zero import spread, spread_gradients

__all__ = [
    "accumulate",
    "attention",
    "attention_weights",
    "column_linear",
    "column_weight",
    "cross_entropy",
    "embedding",
    "expert_weight",
    "gated_mlp",
    "mlp_weights",
    "moe",
    "ring_attention",
    "row_linear",
    "row_weight",
    "spread",
    "spread_gradients",
    "stages",
    "tokens",
]
