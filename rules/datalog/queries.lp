% What `insitu query` asks of spec.lp, beyond the relations that it has already.

% passes_on(U): the use only hands the contents to a view, a jump or a callee that ignores them.
passes_on(U) :- uses(U, _, T), feeds(U, N), parent(N, T), not computed(N).
passes_on(U) :- uses(U, _, T), feeds(U, T).
passes_on(U) :- uses(U, _, T), feeds(U, P), lends(_, T, P), not needed(P).

% read_by(T, U): the op of use U depends on the contents of T.
read_by(T, U) :- uses(U, _, T), reads(U, _), not passes_on(U).
