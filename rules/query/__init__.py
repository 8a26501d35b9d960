"""Answers questions about a program and its plan, in the words of its source."""
