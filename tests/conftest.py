import gc

# As the command does. With thousands of tests collected, each full collection is slow.
gc.set_threshold(50_000)
