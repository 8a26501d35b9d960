"""Facts, grounding, users' rules and queries."""
