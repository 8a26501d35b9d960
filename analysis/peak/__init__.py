"""`peak` as a criterion and as a limit. It ties the parts of a problem together.

lifetimes   when each tensor's storage is surely in use, and how that passes between tensors
occupancy   the bytes that are then surely live: under one plan, or as a formula over all plans
queries     Z3's answers about the parts that those formulas mention
search      the criteria in their order, with each plan's true peak having the last word
"""
