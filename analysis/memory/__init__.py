"""Plan the memory of a draft: reuse, hoisting, rotation, arenas and deallocation.

flow        where each buffer may go, and until when it is used
placement   which buffers share an allocation, and where it is made (slots, rotation, profile)
layout      those choices as allocations and views (packing)
ownership   who frees each allocation, and where (claims, liveness, flags)

`simulation` plans nothing: it finds the peak of a finished program.
"""

from insitu.analysis.memory.plan import plan_memory

__all__ = ["plan_memory"]
