"""Prints each public name that needs no framework, as an expression."""

import heddle as hd

for module in hd, hd.ops, hd.optim, hd.parallel:
    for name in module.__all__:
        print(f"{module.__name__}.{name}")
