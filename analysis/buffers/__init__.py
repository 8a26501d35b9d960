"""What the ops of a buffer program do with their buffers, and which values may alias."""
