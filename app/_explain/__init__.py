"""`insitu explain`: why each byte is moved or held, and where a greedy plan went wrong.

entry      the function behind the command
plan       the copies, refills and mistakes of one of insitu's plans
peak       what is live at its peak
liberties  what those that are off would save
audit      which of another tool's copies were needless
alignment  which op of the source each op of an output comes from
mentions   places in the program's text
records    the things that are found
text       each of them in words
results    an explanation or an audit, as JSON and as text
"""
