% Which tensors overlap, as in spec.lp, but only where it can matter: a pair is derived when the
% younger of the two is born, and only if the older is still held then. A chain of n updates
% therefore has n pairs. The moves are left open, so each atom is a condition on the plan.
% A `#program` is left out where it has no facts, since each of its joins costs an index.

chosen(0).

% link(Q, N, P, Fit): N is born in the storage of P.
link(may, N, P, (K, A, B))      :- edge(M, N, P, K, A, B), chosen(M).
link(must, N, P, (exact, A, B)) :- edge(M, N, P, exact, A, B), chosen(M), held(must, N, S, E).

overlaps(Q, N, P, F) :- link(Q, N, P, F).
overlaps(Q, V, N, (K, B, A)) :-
    overlaps(Q, N, V, (K, A, B)), born(N, T), held(Q, V, S, E), S < T, T < E, not fans_out(N, V).

% N inherits what its parent overlaps.
overlaps(Q, N, V, G) :-
    link(Q, N, P, (exact, 0, 0)), not hub(P), overlaps(Q, P, V, G), not idle(V),
    born(N, T), held(Q, V, S, E), S < T, T <= E.
through(Q, N, V, F, G) :-
    link(Q, N, P, F), F != (exact, 0, 0), not hub(P), overlaps(Q, P, V, G), not idle(V),
    born(N, T), held(Q, V, S, E), S < T, T <= E.

% through(Q, N, V, F, G): N lies at F in a tensor that lies at G in V.
overlaps(Q, N, V, G) :- through(Q, N, V, (exact, 0, 0), G).
overlaps(Q, N, V, F) :- through(Q, N, V, F, (exact, 0, 0)).
overlaps(Q, N, V, @compose(Q, F, G)) :- through(Q, N, V, F, G), F != (exact, 0, 0), G != (exact, 0, 0).

% A copy has nothing to do if its source is in its target already.
stays(N) :- copies(M, N, S), chosen(M), overlaps(must, N, S, (exact, 0, 0)).
% With no join behind either end, each tensor lies in one place, so what may hold does.
stays(N) :- direct(N), copies(M, N, S), chosen(M), overlaps(may, N, S, (exact, 0, 0)).

#program hubs.
% A hub has many children, so an index finds those that are born while V is held, in a window that
% may touch V's.
meets(Q, @heirs(P, S, E, C), P, V, (K, C, D)) :-
    hub(P), overlaps(Q, P, V, (K, C, D)), held(Q, V, S, E).
through(Q, N, V, F, G) :- meets(Q, N, P, V, G), link(Q, N, P, F).

#program idling.
% An idle buffer matters only to its children, so N needs it only if N's storage lasts until one is born.
through(Q, N, V, F, G) :-
    link(Q, N, P, F), not hub(P), overlaps(Q, P, V, G), wakes(V, A), lasts(N, L), A <= L,
    born(N, T), held(Q, V, S, E), S < T, T <= A.

#program jumps.
% A jump passes each S to its R. Windows whose indices it may compute anew do not survive it.
brings(Q, J, R, V, F) :-
    jump(J, S, R), overlaps(Q, S, V, F), born(R, T), held(Q, V, T2, E), T2 < T, T <= E,
    not separate(S, V).
brings(may, J, R, R2, F) :- jump(J, S, R), not wide(J), overlaps(may, S, S2, F), jump(J, S2, R2).
survives(Q, J, R, V, (exact, 0, 0)) :- brings(Q, J, R, V, (exact, 0, 0)).
survives(Q, J, R, V, @after(F, T))  :- brings(Q, J, R, V, F), F != (exact, 0, 0), since(J, T).
overlaps(may, R, V, F) :- survives(may, J, R, V, F).

% What holds on every way in, and is kept by every trip, must hold.
agreed(R, 1, V, (exact, A, B)) :- way_in(R, 1, J), survives(must, J, R, V, (exact, A, B)).
agreed(R, I + 1, V, F) :- agreed(R, I, V, F), way_in(R, I + 1, J), survives(must, J, R, V, F).
steady(R) :- ways_in(R, _), not comes_round(R, _).
steady(R) :- comes_round(R, S), overlaps(must, S, R, (exact, 0, 0)).
overlaps(must, R, V, F) :- ways_in(R, I), agreed(R, I, V, F), steady(R).

#program nests.
% V is not held within R's op. All of R's storage that is not new comes from P, whole.
overlaps(Q, R, V, F) :- resumes(Q, R, P, V), overlaps(Q, R, P, (exact, 0, 0)), overlaps(Q, P, V, F).

#program calls.
% A call's result lies where the callee's exit does, among what the call lends.
% Only constant windows mean the same to the caller, and only they are known before step 1.
link(may, R, N, @after(F, 1)) :- returns(T, R, X), overlaps(may, X, P, F), lends(T, N, P).
link(must, R, N, F) :-
    returns(T, R, X), overlaps(must, X, P, F), lends(T, N, P), terminates(T), @after(F, 1) = F.
overlaps(may, R, R2, @after(F, 1)) :- returns(T, R, X), overlaps(may, X, X2, F), returns(T, R2, X2).
