"""The liberty `split`: a chain of structured ops runs one slice at a time.

windows    the part of each operand that an op needs for a part of its result
chains     the chains that are offered
footprint  the bytes that are live while one runs
choice     the chains, and how many slices of each, that keep to a peak for the least work
emit       the loops on tensors, which are then bufferized like any others
"""
