"""The front end for graphs: it traces functions of whole tensors, and writes graph IR.

ir         writes the IR as text, on nodes that never change
arrays     NumPy-like functions of nodes, which the PyTorch back end shares
tracing    what a graph's function sees in place of arrays and numbers
recording  runs that function once; `captures` and `signatures` say which calls the trace serves
function   `hd.graph`, which finds a trace for each call, and runs it as a `program`
compiled   `graph.compile`; and `saved`, for its bundle once that is loaded again
bundle     what all of those run, on flat arguments; `results` makes the arrays that it fills
"""
