% The specification: a plan is legal if these rules derive no conflict from its facts.
% Each fact speaks of one op, one edge or one move. docs/internals/specification.md
% defines them all.
%
%   control   entry(P)  next(P, Q)  repeats(P, Q, Loop)  encloses(Loop, X)  parallel(Loop)
%   tensors   tensor(T)  defines(P, T)  computed(T)  observed(T)  flows(T, Other)  read_only(T)
%             lent(T)  destination(T)  separate(T, Other)
%   accesses  uses(U, P, T)  reads(U, Window)  keeps(U, Heir, Window)  feeds(U, T)
%             in_lockstep(U, T)  writes(P, T)  frees(P, T)  spares(T, Other)
%   jumps     jump(J, Sent, Received)  since(J, P)  way_in(R, I, J)  ways_in(R, Count)
%             comes_round(R, Sent)  lends(P, T, Parameter)  returns(P, Result, Exit)  terminates(P)
%   the plan  is_equivalent(T, Parent)  is_view(T, Parent, Own, Window)  may_alias(T, Parent)
%             starts_as(T, Source)  copies(T, Source)  filled(T)  borrows(T, Parent)  allocates(T)
%   outside   @apart(Window, Other, Loop)  @covers(Window, Other, Loop)  @box(Window)
%             @compose(Q, Fit, Fit)  @after(Fit, P)  misfit(T, Parent)  may_not_allocate(T)
%             meant_to_share(T, Parent)  exemption(Name)
%
% Points are numbered so that each comes after those that dominate it. Window 0 is a whole tensor.

% ---- Dominance ----
% avoids(D, P): control can reach P without passing D.
avoids(D, P) :- defines(D, _), entry(P), P != D.
avoids(D, Q) :- avoids(D, P), next(P, Q), Q != D.
avoids(D, Q) :- avoids(D, P), repeats(P, Q, _), Q != D.
% dominates(T, Other): every path to the definition of Other passes that of T.
dominates(T, O) :- defines(D, T), defines(P, O), D != P, not avoids(D, P).

% ---- Liveness ----
% ahead(U, P, Loop): from P, control reaches use U before its tensor is defined anew. Loop is the
% outermost loop around U that starts another trip on the way, or 0. Outer loops count lower.
arrives(U, P, 0) :- uses(U, P, _).
arrives(U, P, L) :- ahead(U, P, L), uses(U, _, T), not defines(P, T).
ahead(U, P, L) :- arrives(U, Q, L), next(P, Q).
ahead(U, P, K) :- arrives(U, Q, L), repeats(P, Q, K), widens(U, L, K).
ahead(U, P, L) :- arrives(U, Q, L), repeats(P, Q, K), not widens(U, L, K).
widens(U, 0, K) :- encloses(K, U), uses(U, _, _).
widens(U, L, K) :- widens(U, 0, K), widens(U, 0, L), K < L.
% live(T, P): T is still to be used after P.
live(T, P) :- ahead(U, P, _), uses(U, _, T).

% ---- Contents ----
% defined(T): something has given T its contents. needed(T): something will look at them.
defined(T) :- computed(T).
defined(N) :- flows(T, N), defined(T).
needed(T) :- observed(T).
needed(T) :- flows(T, N), needed(N).
undefined(T) :- exemption(undefined), tensor(T), not defined(T).
unread(T)    :- exemption(unread), tensor(T), not needed(T).

% ---- Aliasing ----
% overlaps(Q, T, Other, (K, A, B)): window A of T shares storage with window B of Other, on some
% path if Q is `may` and on all if `must`; element for element if K is `exact`, else `near` there.
% link(Q, T, Parent, Fit) is the same for the tensor in whose storage T is born.
link((may; must), N, P, (exact, 0, 0)) :- is_equivalent(N, P).
link((may; must), N, P, (exact, A, B)) :- is_view(N, P, A, B).
link(may, N, P, (near, 0, 0))          :- may_alias(N, P).
overlaps(Q, N, P, F)         :- link(Q, N, P, F).
overlaps(Q, V, N, (K, B, A)) :- overlaps(Q, N, V, (K, A, B)).

% A tensor overlaps each older one that its parent overlaps, as seen through its link.
through(Q, N, V, F, G) :- link(Q, N, P, F), overlaps(Q, P, V, G), defines(T, N), defines(S, V), S < T.
overlaps(Q, N, V, H)   :- through(Q, N, V, F, G), H = @compose(Q, F, G).

% brings(Q, J, R, Other, Fit): by jump J, R overlaps an older tensor, or one that J passes too.
% A window does not survive if its indices may have other values after the jump.
brings(Q, J, R, V, F)   :- jump(J, S, R), overlaps(Q, S, V, F), defines(T, R), defines(T2, V), T2 < T.
brings(may, J, R, V, F) :- jump(J, S, R), overlaps(may, S, S2, F), jump(J, S2, V).
overlaps(may, R, V, G)  :- brings(may, J, R, V, F), since(J, P), G = @after(F, P).
survives(J, R, V, F)    :- brings(must, J, R, V, F), since(J, P), F = @after(F, P).

% agreed(R, I, Other, Fit): so it is on the first I ways in. steady(R): each trip leaves R in place.
agreed(R, 1, V, F)     :- way_in(R, 1, J), survives(J, R, V, F).
agreed(R, I + 1, V, F) :- agreed(R, I, V, F), way_in(R, I + 1, J), survives(J, R, V, F).
steady(R) :- ways_in(R, _), not comes_round(R, _).
steady(R) :- comes_round(R, S), equivalent(S, R).
overlaps(must, R, V, F) :- ways_in(R, I), agreed(R, I, V, F), steady(R).

% A call's result lies where the callee's exit does, among what the call lends.
% Only constant windows mean the same to the caller, and only they are known before point 1.
link(may, R, N, G)  :- returns(C, R, X), overlaps(may, X, P, F), lends(C, N, P), G = @after(F, 1).
link(must, R, N, F) :- returns(C, R, X), overlaps(must, X, P, F), lends(C, N, P), terminates(C), F = @after(F, 1).
overlaps(may, R, V, G) :- returns(C, R, X), overlaps(may, X, Y, F), returns(C, V, Y), G = @after(F, 1).

% alias(T, Other): they may share an element. equivalent(T, Other): they are always one buffer.
alias(T, O)      :- overlaps(may, T, O, _).
equivalent(T, O) :- overlaps(must, T, O, (exact, 0, 0)).

% ---- Writes ----
% stays(T): its copy has nothing to do. written(P, T): all of T is written at P.
stays(T) :- copies(T, S), equivalent(T, S).
written(P, T) :- writes(P, T).
written(P, T) :- copies(T, _), defines(P, T), not stays(T).
written(C, T) :- lends(C, T, P), written(_, P).
written(C, T) :- lends(C, T, P), written(_, N), alias(N, P).

% minds(U): the use would notice other contents.
excused(U) :- uses(U, _, T), undefined(T).
excused(U) :- feeds(U, N), unread(N).
minds(U) :- reads(U, _), not excused(U).
minds(U) :- keeps(U, _, _), not excused(U).

% spoils(T, U, Box, Loop): the write to T lands in that box of what use U is yet to see.
% An heir keeps the damage too, except where it is written anew.
in_step(W, U, (exact, 0, 0)) :- exemption(elementwise), in_lockstep(U, W).
spoils(W, U, Box, L) :-
    written(P, W), overlaps(may, W, V, (K, A, B)), not spares(W, V), uses(U, _, V), minds(U),
    ahead(U, P, L), not in_step(W, U, (K, A, B)), Box = @box(B).
spoils(W, U2, B, L) :-
    spoils(W, U, B, L), B != 0, keeps(U, N, G), @covers(G, B, L) = 0, uses(U2, _, N), minds(U2).

% ---- Conflicts ----
% guarded(T, Rule): T lies in storage that may not be written. lent(T): in the caller's.
guarded(T, write_to_read_only) :- read_only(T).
guarded(T, parallel_race) :-
    parent(T, P), parallel(L), encloses(L, T), not encloses(L, P), not meant_to_share(T, P).
guarded(T, Rule) :- link(may, T, P, _), guarded(P, Rule).
guarded(R, Rule) :- jump(_, S, R), guarded(S, Rule).
guarded(R, Rule) :- returns(_, R, X), guarded(X, Rule).
lent(T) :- link(may, T, P, _), lent(P), not destination(T).
lent(R) :- jump(_, S, R), lent(S).
lent(P) :- lends(_, T, P), lent(T).
parent(T, P) :- is_equivalent(T, P).
parent(T, P) :- is_view(T, P, _, _).
parent(T, P) :- may_alias(T, P).

% conflict(Rule, Tensor, TensorOrUse)
conflict(read_after_write, W, U)  :- spoils(W, U, B, L), reads(U, C), @apart(B, C, L) = 0.
conflict(read_after_write, W, U)  :- spoils(W, U, 0, _), keeps(U, _, _).
conflict(written_twice, W, V)     :- written(P, W), written(P, V), alias(W, V), W < V.
conflict(copy_onto_itself, T, S)  :- copies(T, S), overlaps(may, T, S, F), F != (exact, 0, 0).
conflict(shared_storage, T, V)    :- separate(T, V), alias(T, V).
conflict(use_after_free, T, V)    :- frees(P, T), alias(T, V), live(V, P).
conflict(Rule, T, T)              :- written(_, T), guarded(T, Rule).
conflict(input_overwritten, T, P) :- borrows(T, P), lent(P).
conflict(layout_misfit, T, P)     :- misfit(T, P).
conflict(allocation_banned, T, T) :- allocates(T), may_not_allocate(T).
conflict(not_yet_defined, T, P)   :- parent(T, P), not dominates(P, T).
conflict(contents_lost, T, S)     :-
    starts_as(T, S), not parent(T, S), not filled(T), not undefined(S), not unread(T).
