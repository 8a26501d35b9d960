% A DMA engine that moves at most 250 bytes at a time.
large(T) :- bytes(T, B), B > 250.
conflict(too_large_for_dma, T) :- copied(T, _), large(T).
