"""`insitu compare`: set strategies, One-Shot and other tools side by side.

corpus    finds the programs, and hands each to an executor
program   the rows of one program, each within its time
sandbox   a process that may hang or crash without taking ours along
runs      what that process does: solve, or run another tool, and count the cost
details   the buffers and copies of a single program
results   rows, their gaps, and the CSV and JSON forms
journal   finished programs, so that a run can resume
tables    what is shown of a comparison, in a terminal or on the page
page      the HTML page, with its figures and its excerpts of the source
"""
