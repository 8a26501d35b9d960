"""Proofs that one window is apart from another, or covers it."""
