"""Sizes, frequencies, prices and bounds."""
