"""Plan the memory of a draft: where each buffer lives, and for how long.

policy      what the options allow
donors      buffers that live in dead arguments
placement   which of the others share an allocation, and where it is made (slots, sharing, rings)
guard       an estimate of the peak, which none of that may raise (profile)
layout      those choices as a schedule
pools       then, for `--arena` and `--static`, an offset in one pool for each buffer (packing)
"""

from insitu.analysis.memory.plan import plan_memory
from insitu.analysis.memory.policy import Policy

__all__ = ["Policy", "plan_memory"]
