% What lies ahead of each point, worked out step by step from next(T, T2, L): control may pass
% from T to T2, by starting another trip of loop L unless L is 0.
% The fast rule set is given `ahead` and `held` as spans instead, and is tested against this one.

crossing(U, L, L) :- within(U, L).
crossing(U, L, 0) :- at(U, _), next(_, _, L), not within(U, L).

% reaches(U, T, L): from T, control reaches use U before its tensor is born again.
% L is the outermost loop around U that starts another trip on the way. Outer loops count lower.
arrival(U, T, 0) :- at(U, T).
arrival(U, T, L) :- reaches(U, T, L).
step(U, T, L, L2) :-
    arrival(U, T2, L), of(U, V), not born(V, T2), next(T, T2, L3), crossing(U, L3, L2).
reaches(U, T, L)  :- step(U, T, L, L2), L2 = 0.
reaches(U, T, L2) :- step(U, T, L, L2), L = 0.
reaches(U, T, L)  :- step(U, T, L, L2), 0 < L, L <= L2.
reaches(U, T, L2) :- step(U, T, L, L2), 0 < L2, L2 < L.

ahead(V, U, T, T + 1, L) :- reaches(U, T, L), use(U, V).

held(must, V, T) :- arrival(U, T, _), of(U, V).
held(may, V, T)  :- arrival(U, T, _), of(U, V), not identifies(U).
held(Q, V, T)    :- lasts(V, T), certainty(Q).
