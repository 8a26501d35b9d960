% What makes a plan illegal. A plan is legal if it derives no conflict(Rule, ...).

% written(T, N): all of N is written at point T.
written(T, N) :- writes(M, T, N), chosen(M).
written(T, N) :- copies(M, N, _), chosen(M), born(N, T), not stays(N).
written(T, N) :- lends(T, N, P), changed(P).
changed(P) :- parameter(P), written(_, P).
changed(P) :- written(_, N), overlaps(may, N, P, _, _, _), parameter(P).

% hits(W, U, K, A, B, L): the write to W lands in window B of what use U is yet to see.
% L is the loop that runs again in between, or 0.
hits(W, U, K, A, B, L) :-
    written(T, W), overlaps(may, W, V, K, A, B), not spares(W, V),
    ahead(V, U, From, To, L), From <= T, T < To, not excused(U).

excused(U) :- exemption(undefined, 1), use(U, V), undefined(V).
excused(U) :- exemption(unread, 1), feeds(U, N), unread(N).
in_lockstep(W, U, exact, 0, 0) :- exemption(elementwise, 1), in_step(U, W).

spoiled(W, U, Box, L) :- hits(W, U, K, A, B, L), not in_lockstep(W, U, K, A, B), box(B, Box).

% A tensor that only keeps another's contents keeps the damage too, except where it writes anew.
spoiled(W, U2, B, L) :-
    spoiled(W, U, B, L), B != 0, keeps(U, N, G), exemption(covered, On), On * @covers(G, B, L) = 0,
    use(U2, N), not excused(U2).

conflict(read_after_write, W, U) :-
    spoiled(W, U, B, L), reads(M, U, C), chosen(M), exemption(apart, On), On * @apart(B, C, L) = 0.
conflict(read_after_write, W, U) :- spoiled(W, U, 0, _), keeps(U, _, _).

conflict(written_twice, W, V) :- written(T, W), overlaps(may, W, V, _, _, _), written(T, V), W < V.

conflict(copy_onto_itself, N, S) :-
    copies(M, N, S), chosen(M), overlaps(may, N, S, K, A, B), (K, A, B) != (exact, 0, 0).

conflict(shared_storage, N, V) :- separate(N, V), overlaps(may, N, V, _, _, _).

conflict(use_after_free, N, V) :-
    frees(T, N), overlaps(may, N, V, _, _, _), held(may, V, E), T < E.

% Storage that may not be written: read-only, or shared by the iterations of a parallel loop.
guarded(N, read_only) :- read_only(N).
guarded(N, parallel)  :- enters_parallel(M, N), chosen(M).
guarded(N, Why) :- link(may, N, P, _, _, _), guarded(P, Why).
guarded(R, Why) :- jump(_, S, R), guarded(S, Why).
guarded(R, Why) :- returns(_, R, X), guarded(X, Why).
conflict(write_to_read_only, N, N) :- written(_, N), guarded(N, read_only).
conflict(parallel_race, N, N)      :- written(_, N), guarded(N, parallel).

% A caller's tensor is written only where the program names it as a destination.
lent(N) :- link(may, N, P, _, _, _), lent(P), not destination(N).
lent(R) :- jump(_, S, R), lent(S).
lent(P) :- lends(_, N, P), lent(N).
conflict(input_overwritten, N, P) :- borrows(M, N, P), chosen(M), lent(P).

% lays(N, L): N's buffer may have layout L.
lays(N, L)  :- starts_layout(M, N, L), chosen(M).
lays(N, L2) :- maps_layout(M, P, L, N, L2), chosen(M), lays(P, L).
conflict(layout_misfit, N, P) :- misfit(M, P, L, N), chosen(M), lays(P, L).

conflict(allocation_banned, N, N) :- banned(M, N), chosen(M).

% A tensor that is only a means to others is left out if none of them takes it up.
used(P) :- takes_up(M, N, P), chosen(M), used(N).
used(0).
