% The interference graph of a plan's buffers, as a register allocator would draw it.
%
%     insitu query examples/windows.mlir 'interferes(A, B)' --rules examples/interference.lp

% A buffer goes by the first value that is stored in it. Each later one is a view or an update.
is_later(V) :- alias(V, Other), dominates(Other, V).
buffer(B)   :- value(B, _, _), tensor(B), not is_later(B).

% holds(B, V): value V may be stored in buffer B.
holds(B, B) :- buffer(B).
holds(B, V) :- buffer(B), alias(B, V).

% A buffer is busy after a line while one of its values is still to be used.
busy(B, Line) :- holds(B, V), live(V, Line).

% Two buffers interfere if they are busy at once, so that they cannot have the same memory.
interferes(A, B) :- busy(A, Line), busy(B, Line), A != B.

% How many neighbours each has, and the most bytes that are busy after any line.
degree(B, N)         :- buffer(B), N = #count { Other : interferes(B, Other) }.
pressure(Line, Size) :- busy(_, Line), Size = #sum { N, B : busy(B, Line), bytes(B, N) }.
most_pressure(Size)  :- Size = #max { N : pressure(_, N) }.
