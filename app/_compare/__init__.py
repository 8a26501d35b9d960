"""`insitu compare`: set strategies, One-Shot and other tools side by side.

corpus    finds the programs, and hands each to an executor
request   what is asked of each program, and who takes part
program   the rows of one program, each within its time
runs      what runs in a sandbox: solve, or run another tool
peer      One-Shot's pipelines (unsharing)
judge     frees, counts, keeps and checks an output
freeing   frees an output, so that all peaks mean the same (dealloc_helper)
details   the live memory, buffers and copies of a single program
rows      one strategy or tool on one program
summary   gaps and their parts, over all programs
results   all rows, and the CSV and JSON forms (comparison adds the page)
journal   finished programs, so that a run can resume
tables    what is shown of a comparison, in a terminal or on the page
page      the HTML page, with its figures and its excerpts of the source
"""
