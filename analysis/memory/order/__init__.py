"""The order of ops as a problem of its own: which keeps the fewest bytes live, and why none fewer.

precedence  which ops of a block must follow which
relaxation  the problem: tasks, what must precede each, and the bytes that they hold
states      the steps from one set of finished tasks to the next
search      the lowest order, by a depth-first search from either end
cuts        a bound for all orders, by a minimum cut
witnesses   what proves a bound, and the validator that checks it
"""
