"""Carry out a memory schedule on a draft."""

from insitu.rewrite.memory.apply import apply_schedule

__all__ = ["apply_schedule"]
