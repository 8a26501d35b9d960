"""`insitu explain`: why each byte is moved or held, and where a greedy plan went wrong."""
