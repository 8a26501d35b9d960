"""`insitu opt`: run an `mlir-opt` command line, with insitu in the place of One-Shot Bufferize.

command_line  cuts the line into the tool's stages, and the options of the passes between them
nested        the modules that a nested pipeline runs on
pipelines     MLIR's syntax for pipelines and for the options of a pass
tool          finds and runs the user's `mlir-opt`
"""
