import ranks

test_random_placements = ranks.tests(
    "rank_random_placements",
    [("mpirun", 4)],
    thorough=[("mpirun", 2), ("mpirun", 3), *(("torchrun", size) for size in (2, 3, 4))],
)
