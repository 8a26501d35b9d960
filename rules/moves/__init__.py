"""The moves that each site is offered."""
