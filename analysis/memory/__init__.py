"""Plan the memory of a draft: where each buffer lives, and for how long.

policy      what the options allow
donors      buffers that live in dead arguments
placement   which of the others share an allocation, and where it is made (slots, sharing, rings)
guard       an estimate of the peak, which none of that may raise (profile)
arenas      which allocations are packed into one (packing)
layout      those choices as a schedule
"""

from insitu.analysis.memory.plan import plan_memory
from insitu.analysis.memory.policy import Policy

__all__ = ["Policy", "plan_memory"]
