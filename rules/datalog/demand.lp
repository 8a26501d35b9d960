% The pairs that spec.lp and storage.lp must relate, to answer for those that are `asked`.
% origin(N, P): under some plan N is born in P, or gets P by a jump or through a call.

asked(V, N) :- asked(N, V).
asked(N, M) :- lends(C, N, _), family(N, F), family(M, F), lends(C, M, _), N != M.

wanted(N, V)  :- asked(N, V).
wanted(V, N)  :- wanted(N, V).
wanted(P, V)  :- wanted(N, V), origin(N, P), defines(T, N), defines(S, V), S <= T.
wanted(S, S2) :- wanted(R, V), jump(J, S, R), jump(J, S2, V).
wanted(X, Y)  :- wanted(R, V), returns(C, R, X), returns(C, V, Y).
wanted(S, R)  :- comes_round(R, S).
wanted(X, P)  :- returns(C, _, X), family(X, F), family(P, F), lends(C, _, P).
wanted(Y, V)  :- exposed(Y), family(Y, F), family(V, F), asked(_, V).

% With the parent beside the pair, clingo need not try each of that parent's children.
wanted(N, P, V) :- wanted(N, V), origin(N, P).
