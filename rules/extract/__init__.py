"""From a program to its graph: what each dialect's ops contribute."""
