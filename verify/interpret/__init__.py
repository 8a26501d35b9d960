"""The reference interpreter, which runs tensor and buffer programs and checks each access."""
