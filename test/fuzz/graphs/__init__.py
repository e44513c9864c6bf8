"""A differential fuzzer for graphs. docs/internals/fuzzing.md is its manual.

`generator` writes a `Case` from a seed. Its lines run twice: on `eager`, which is PyTorch, and on
`traced`, which builds a graph. `check` compares the two, and `edits` make a failure small.
"""
