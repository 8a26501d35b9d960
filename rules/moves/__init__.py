"""The moves. Each is a function from a survey of the graph to `Offer` records.

offers     the list of moves, in the order in which they are asked
survey     what the moves may ask of the graph (elisions, early, walks, partial)
install    adds each offer to the graph. No move changes the graph itself

inplace, place, elide, overwrite, refill and guard are the moves.
"""
