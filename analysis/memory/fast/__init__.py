"""`--fast-memory`: which temporaries go to the fast space. The plan's moves stay as they are.

space       the fast space, as types spell it
groups      the values that must change their space together, and which of them may
threads     how many threads may run each block at once
traffic     the bytes that are read and written through each value
timeline    an estimate of when each group holds how many bytes
candidates  those together: each group that may go, with its worth and its needs
knapsack    the groups with the most traffic that fit by that estimate
holding     the most bytes that a finished program holds in the space, on any input
fill        schedules such choices, and keeps the best that is sure to fit
"""
