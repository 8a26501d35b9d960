"""The graph of a program's tensors, and the plans for it."""
