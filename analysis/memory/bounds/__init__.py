"""The criteria that rest on the memory schedule: `peak`, `allocated` and `allocs`.

lifetimes   when each tensor's storage is surely in use, and how that passes between tensors
conditions  what follows from the moves: who holds whose storage
occupancy   the bytes that are then surely live: under one plan, or as a formula over all plans
crests      the moments at which one plan exceeds a limit
models      which bytes those are for each criterion
queries     Z3's answers about the parts that those formulas mention
search      the criteria in their order, with each plan's measured cost having the last word
"""
