"""Qwen3-30B-A3B's dimensions, and random tensors on the card."""

from collections.abc import Callable

import torch

HIDDEN, HEAD, QUERY_HEADS, KV_HEADS = 2048, 128, 32, 4
EXPERTS, CHOSEN, EXPERT_WIDTH = 128, 8, 768
DENSE_WIDTH = 6144
VOCABULARY = 151_936

Run = Callable[[], object]
"""Launches an operator on inputs that are already there."""


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(*shape, device="cuda", dtype=dtype)


def shuffled(count: int) -> torch.Tensor:
    return torch.randperm(count, device="cuda")
