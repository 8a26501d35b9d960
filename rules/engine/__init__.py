"""Evaluates the Datalog that users write: on demand, in exact numbers, under any plan."""
