"""The forms of a program: the tensor programs that moves and liberties may turn it into.

rewritten    the programs that the next six make (editing, progressions)
fold         ops do not run whose results are unused, or at hand already (unused)
fixed_sizes  a dynamic size that has to equal a constant becomes static
early_slices a slice is cut before the value that is inserted in it
stack        a loop's stacked output starts as its stacked input, or with nothing in it
grow         a loop that extends a tensor carries one of the final size
pads         a loop that pads its argument carries the padded tensor
reorder      other orders of the ops (dependences, hazards, enumeration)
floor        what any order moves
family       which forms to try, and what holds for those that are not tried
poser        from a form to its problem
"""
