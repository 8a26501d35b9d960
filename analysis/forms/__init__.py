"""The forms of a program: the tensor programs that moves and liberties may turn it into.

pads         a loop that pads its argument carries the padded tensor
reorder      other orders of the ops (dependences, hazards, enumeration)
floor        what any order moves
family       which forms to try, and what holds for those that are not tried
poser        from a form to its problem
"""
