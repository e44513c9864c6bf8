"""What the benchmarks share. Each module beside this folder is a group of `run.py`."""
