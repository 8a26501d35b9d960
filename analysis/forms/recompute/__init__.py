"""The liberty `recompute`: free a value, and run its producers again before a later use.

What is offered: just before any op, a structured op whose result it reads may run again, and so
on for that op's own operands. Reruns at one place keep the order of the source. Every read takes
the latest run, and a first run that nothing reads any more is left out.

dataflow     a block's ops, and which of them may run again
problem      the same as numbers: tasks, and the values that they make and read
timeline     from the places where values are dropped to the runs and the live bytes
descent      the search for large blocks, and its steps (evictions)
exact        the search for small ones
search       chooses between those two
checkpoints  the usual heuristic, for greedy strategies
emit         from a timeline to the block's new ops
recomputer   all the blocks of a program
"""

from insitu.analysis.forms.recompute.recomputer import Recomputer

__all__ = ["Recomputer"]
