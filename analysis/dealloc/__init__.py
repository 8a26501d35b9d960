"""Who frees each allocation, and where.

liveness    which buffers each block still uses
owners      who owns a buffer, and how that passes through joins
ownership   the walk that settles each block
leaks       the refusal of a buffer that cannot be freed
flags       the run-time flags, and the schedule with its releases
"""
