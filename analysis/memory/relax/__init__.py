"""From a graph to the problem of order.

Elements that an op has written, and that a later op will read, have bytes of their own under every
plan: the rules let no other write reach them. Views, copies and placement only change where those
bytes are. So it is enough to follow each write's elements to their readers, with no moves at all.

For a bound, whatever is doubtful is left out, and a loop that surely repeats takes part with one
trip. For an estimate, each block is a problem of its own, and whatever is doubtful counts in full.

frames    which ops take part in which problem
sharing   which tensors could share storage
carried   tensors that a loop updates window by window
elements  the writes that each tensor's elements come from (pieces)
needs     the ops that need them
problems  all that as relaxations
bounding  the bound that those give together
"""
