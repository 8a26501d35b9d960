% The public relations that the fast rules decide. Users know them without the prefix `public_`.

needed(T) :- used(T), T > 0.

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

public_is_equivalent(T, P) :- link(may, T, P, (exact, 0, 0)), needed(T).
public_is_view(T, P)       :- link(may, T, P, (exact, A, B)), (A, B) != (0, 0), needed(T).
public_stays(T)            :- stays(T), needed(T).
public_guarded(T, Rule)    :- guarded(T, Rule), Rule != crowded.
public_lent(T)             :- lent(T).

% What `reads` and `writes` are made of. A use that only hands its contents to a view reads nothing,
% and a step that stands for an operand, and is stored elsewhere, writes only a copy of it.
hands_on(U)  :- use_feeds(U, T, N), link(may, N, T, _).
elsewhere(T) :- offer_elsewhere(M, T), chosen(M).
public_reading(U)       :- use_reads(M, U), chosen(M), not hands_on(U).
public_writing(T, Step) :- written(Step, T), not elsewhere(T).
