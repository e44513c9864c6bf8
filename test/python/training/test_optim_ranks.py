"""Offloaded optimizers on several ranks."""

import ranks

test_ranks = ranks.tests("rank_optim", [("torchrun", 2)], thorough=[("torchrun", 3)])
