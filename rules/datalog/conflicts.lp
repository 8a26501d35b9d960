% What makes a plan illegal, as in spec.lp. A plan is legal if it derives no conflict.
% A term of a large relation has a name even if it is unused, since `_` makes clingo project it.

% written(T, N): all of N is written at point T.
written(T, N) :- writes(M, T, N), chosen(M).
written(T, N) :- copies(M, N, S), chosen(M), born(N, T), not stays(N).

% seen(W, (M, U)): under move M, use U sees the write to W. The index gives the first such use.
seen(W, @observers(W, T, V, F)) :-
    written(T, W), overlaps(may, W, V, F), held(may, V, S, E), S <= T, T < E, not spares(W, V).
conflict(read_after_write, W, U) :- seen(W, (M, U)), chosen(M).

% A move that spoils its own parent has no edge, so that nothing inherits from it in vain.
conflict(read_after_write, W, U) :- spoils(M, W, U), chosen(M).

conflict(written_twice, W, V) :- written(T, W), overlaps(may, W, V, F), written(T, V), W < V.

conflict(copy_onto_itself, N, S) :-
    copies(M, N, S), chosen(M), overlaps(may, N, S, F), F != (exact, 0, 0).

% guarded(N, Why): N lies in storage that may not be written.
guarded(N, write_to_read_only) :- read_only(N).
guarded(N, parallel_race)      :- enters_parallel(M, N), chosen(M).
guarded(N, Why) :- link(may, N, P, F), guarded(P, Why).
conflict(Why, N, N) :- written(T, N), guarded(N, Why).

% A caller's tensor is written only where the program names it as a destination.
lent(N) :- link(may, N, P, F), lent(P), not destination(N).
conflict(input_overwritten, N, P) :- borrows(M, N, P), chosen(M), lent(P).

% lays(N, L): N's buffer may have layout L.
lays(N, L)  :- starts_layout(M, N, L), chosen(M).
lays(N, L2) :- maps_layout(M, P, L, N, L2), chosen(M), lays(P, L).
conflict(layout_misfit, N, P) :- misfit(M, P, L, N), chosen(M), lays(P, L).

conflict(allocation_banned, N, N) :- banned(M, N), chosen(M).

% A tensor that is only a means to others is left out if none of them takes it up.
used(P) :- takes_up(M, N, P), chosen(M), used(N).
used(0).

#program jumps.
guarded(R, Why) :- jump(_, S, R), guarded(S, Why).
lent(R) :- jump(_, S, R), lent(S).

#program calls.
written(T, N) :- lends(T, N, P), changed(P).
changed(P) :- parameter(P), written(_, P).
changed(P) :- written(T, N), overlaps(may, N, P, F), parameter(P).
guarded(R, Why) :- returns(_, R, X), guarded(X, Why).
lent(P) :- lends(_, N, P), lent(N).

#program undoing.
% A plugin's move may put back what was written, before the parent is next used.
spares(W, V) :- undoes(M, W, V), chosen(M).

#program demands.
conflict(shared_storage, N, V) :- separate(N, V), overlaps(may, N, V, F).

conflict(use_after_free, N, V) :-
    frees(T, N), overlaps(may, N, V, F), held(may, V, _, _), @is_live(V, T) = 1.

#program crowds.
% A wide jump passes too many tensors to relate in pairs. Those that share storage with another of
% them are never written afterwards, which is stricter than spec.lp, so no bound rests on it.
guarded(R, crowded) :- wide(J), jump(J, S, R), overlaps(may, S, S2, F), jump(J, S2, _).
guarded(S, crowded) :- fans_out(S, P), link(may, S, P, F), taken_twice(P).
taken_before(S2) :- next_in_fan(S, S2), fans_out(S, P), link(may, S, P, F).
taken_before(S2) :- next_in_fan(S, S2), taken_before(S).
taken_twice(P)   :- taken_before(S), fans_out(S, P), link(may, S, P, F).
conflict(crowded, N, V) :- separate(N, V), guarded(N, crowded), guarded(V, crowded).
