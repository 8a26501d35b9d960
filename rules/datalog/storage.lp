% What `alias` and `equivalent` hold beyond spec.lp: storage that no plan chooses.
% A root is a memref, a global, a parameter, or a tensor that the program takes the memref of.
%
%   root(X)  parameter(X)  exposed(X)
%   stored_in(Q, X, Y, Fit)  X is a view of memref or global Y, or the memref of tensor Y
%   passed_on(X, Y)          memref X may be Y, as the result of a branch may
%   made_from(X, Y)          memref X may lie anywhere in the buffer behind Y

% No conflict turns on these pairs, so spec.lp leaves them out: a tensor and the one that a jump
% makes it of, and two that are born together.
brings(Q, J, R, S, (exact, 0, 0)) :- jump(J, S, R), defines(T, R), defines(T2, S), T2 < T, Q = (may; must).
brings(must, J, R, V, F) :- jump(J, S, R), overlaps(must, S, V, F), defines(T, R), defines(T, V), R != V.
through(Q, N, V, F, G)   :- link(Q, N, P, F), overlaps(Q, P, V, G), defines(T, N), defines(T, V), N != V.

% within(Q, X, Root, Fit). Only constant windows are known before point 1.
within((may; must), X, X, (exact, 0, 0)) :- root(X).
within(Q, X, Z, H)   :- stored_in(Q, X, Y, F), within(Q, Y, Z, G), H = @compose(Q, F, G).
within(Q, X, Z, H)   :- link(Q, X, Y, F), within(Q, Y, Z, G), H = @compose(Q, F, G).
within(may, R, Z, G) :- jump(J, S, R), within(may, S, Z, F), since(J, P), G = @after(F, P).
within(may, R, Z, G) :- returns(_, R, X), within(may, X, Z, F), not parameter(Z), G = @after(F, 1).
within(may, X, Z, G) :- passed_on(X, Y), within(may, Y, Z, F), G = @after(F, 1).
within(may, X, Z, (near, 0, 0)) :- made_from(X, Y), within(may, Y, Z, _).

% meets(Q, Root, Other, Fit). Two parameters meet where one call passes tensors that do.
meets((may; must), Z, Z, (exact, 0, 0)) :- root(Z), not parameter(Z).
meets(Q, Y, Z, F)   :- exposed(Y), overlaps(Q, Y, Z, F), exposed(Z).
meets(may, Y, Z, G) :- lends(C, N, Y), lends(C, M, Z), shares(may, N, M, F), G = @after(F, 1).
meets(may, P, Z, H) :-
    lends(_, N, P), within(may, N, Y, E), meets(may, Y, Z, F), not parameter(Z),
    G = @compose(may, E, F), H = @after(G, 1).
meets(may, Z, Y, (K, B, A)) :- meets(may, Y, Z, (K, A, B)).

% shares(Q, X, Other, Fit) is `overlaps`, for any storage.
shares(Q, X, V, F) :- overlaps(Q, X, V, F).
shares(Q, X, V, H) :-
    within(Q, X, Y, E), meets(Q, Y, Z, F), within(Q, V, Z, (K, A, B)),
    G = @compose(Q, E, F), H = @compose(Q, G, (K, B, A)).
shares(Q, X, V, H) :- within(Q, X, Y, F), exposed(Y), overlaps(Q, Y, V, G), H = @compose(Q, F, G).
shares(Q, V, X, (K, B, A)) :- shares(Q, X, V, (K, A, B)).

alias(X, V)      :- shares(may, X, V, _).
equivalent(X, V) :- shares(must, X, V, (exact, 0, 0)).
