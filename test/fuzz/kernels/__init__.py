"""A differential fuzzer for kernels. docs/internals/fuzzing.md is its manual.

`generator` writes a `Case` from a seed, `reference` says what it must leave in memory, and `check`
compares a target with that. `campaign` does so for many seeds, each in a sandbox; what fails is
made small by `edits`, and becomes a `reproducer`.
"""
