% The public relations that depend on the plan, and the way from a user's conflicts to insitu's.
% Rule files, queries and exported facts leave out the prefix `public_`.

needed(T) :- used(T), T > 0.

public_born(T, Step)    :- born(T, Step).
public_move(T, Kind)    :- offer(M, T, Kind), chosen(M), needed(T).
public_allocated(T)     :- public_move(T, "fresh").
public_copied(T, S)     :- offer_copy(M, T, S), chosen(M), needed(T), not stays(T).
public_refilled(T)      :- offer_refill(M, T), chosen(M), needed(T).
public_written(T, Step) :- written(Step, T), needed(T).
public_written(T, Step) :- public_copied(T, _), born(T, Step).
public_written(T, Step) :- public_refilled(T), born(T, Step).
public_stored_in(T, P)  :- link(may, T, P, _), needed(T).
public_shares(T, U)     :- overlaps(may, T, U, _), T != U, needed(T), needed(U).
public_shares(U, T)     :- public_shares(T, U).

conflict(Rule, T, T) :- public_conflict(Rule, T).
conflict(Rule, T, U) :- public_conflict(Rule, T, U).
