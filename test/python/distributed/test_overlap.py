"""Moving, merging and cutting collectives changes no result."""

import ranks

test_overlap = ranks.tests("rank_overlap", [("mpirun", 3)], [("mpirun", 4), ("torchrun", 2)])
