% A rule file with relations of its own that bear the names of later built-in ones.
alias(T, U) :- stored_in(T, U).
alias(T, V) :- alias(T, U), alias(U, V).
live(T) :- read(T, _, _).
conflict(head_is_a_view, T) :- name(T, "%w0"), op(T, "tensor.extract_slice"), live(T), alias(T, U), base(_, U), not base(U, _).
