"""Runs of a buffer program as machine code, compiled by LLVM."""
