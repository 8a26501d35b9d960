% Which tensors share storage.
%
% overlaps(Q, X, V, K, A, B): window A of X shares storage with window B of V.
%   Q is `may` (on some path) or `must` (on every path).
%   K is `exact` (element for element) or `near` (somewhere within those windows).
%   Window 0 is the whole tensor.
% A pair is derived when the younger of the two is born, and only if the older is still held then.
% That keeps a chain of n updates at n pairs.

certainty(may; must).
chosen(0).

% link(Q, N, P, K, A, B): N is born in the storage of P.
link(may, N, P, K, A, B)      :- edge(M, N, P, K, A, B), chosen(M).
link(must, N, P, exact, A, B) :- edge(M, N, P, exact, A, B), chosen(M), traced(N).

newer(Q, N, P, K, A, B)    :- link(Q, N, P, K, A, B).
overlaps(Q, N, V, K, A, B) :- newer(Q, N, V, K, A, B).
overlaps(Q, V, N, K, B, A) :- newer(Q, N, V, K, A, B).

% N inherits what its parent overlaps, seen through the link.
via(Q, N, V, K, A, B, K2, C, D) :-
    link(Q, N, P, K, A, B), overlaps(Q, P, V, K2, C, D),
    born(N, T), born(V, S), held(Q, V, E), S < T, T <= E.

newer(Q, N, V, K, C, D)     :- via(Q, N, V, exact, 0, 0, K, C, D).
newer(Q, N, V, K, A, B)     :- via(Q, N, V, K, A, B, exact, 0, 0).
newer(Q, N, V, exact, A, D) :- via(Q, N, V, exact, A, B, exact, B, D), A != D.
newer(Q, N, V, exact, 0, 0) :- via(Q, N, V, exact, A, B, exact, B, A).
newer(may, N, V, near, 0, W) :-
    via(may, N, V, K, A, B, K2, C, D),
    (K, A, B) != (exact, 0, 0), (K2, C, D) != (exact, 0, 0), (K, K2, B) != (exact, exact, C),
    box(B, B2), box(C, C2), box(D, W), exemption(apart, On), On * @apart(B2, C2, 0) = 0.

% A jump passes each S to its R. Indices computed from point `Since` on do not survive it.
brings(Q, J, R, V, K, A, B) :-
    jump(J, S, R), overlaps(Q, S, V, K, A, B),
    born(R, T), born(V, T2), held(Q, V, E), T2 < T, T <= E.
brings(may, J, R, R2, K, A, B) :- jump(J, S, R), overlaps(may, S, S2, K, A, B), jump(J, S2, R2).

arrives(Q, J, R, V, K, A, B) :-
    brings(Q, J, R, V, K, A, B), since(J, T), known(A, TA), known(B, TB), TA < T, TB < T.
arrives(may, J, R, V, near, 0, 0) :-
    brings(may, J, R, V, _, A, B), since(J, T), known(A, TA), known(B, TB), TA >= T.
arrives(may, J, R, V, near, 0, 0) :-
    brings(may, J, R, V, _, A, B), since(J, T), known(A, TA), known(B, TB), TB >= T.

newer(may, R, V, K, A, B) :- arrives(may, _, R, V, K, A, B).

% What holds on every way in, and is kept by every trip, must hold.
agreed(R, 1, V, A, B) :- entry(R, 1, J), arrives(must, J, R, V, exact, A, B).
agreed(R, I + 1, V, A, B) :-
    agreed(R, I, V, A, B), entry(R, I + 1, J), arrives(must, J, R, V, exact, A, B).
steady(R) :- entries(R, _), not comes_round(R, _).
steady(R) :- comes_round(R, S), overlaps(must, S, R, exact, 0, 0).
newer(must, R, V, exact, A, B) :- entries(R, I), agreed(R, I, V, A, B), steady(R).

% A call's result lies where the callee's exit does, among what the call lends.
link(may, R, N, exact, 0, 0) :-
    returns(T, R, X), overlaps(may, X, P, exact, 0, 0), lends(T, N, P).
link(must, R, N, exact, 0, 0) :-
    returns(T, R, X), overlaps(must, X, P, exact, 0, 0), lends(T, N, P), terminates(T).
link(may, R, N, near, 0, 0) :-
    returns(T, R, X), overlaps(may, X, P, K, A, B), lends(T, N, P), (K, A, B) != (exact, 0, 0).
newer(may, R, R2, near, 0, 0) :-
    returns(T, R, X), overlaps(may, X, X2, _, _, _), returns(T, R2, X2).

% A copy has nothing to do if its source is in its target already.
stays(N) :- copies(M, N, S), chosen(M), overlaps(must, N, S, exact, 0, 0).
