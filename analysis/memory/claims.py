from insitu.ir.disjoint_sets import DisjointSets as Partition

__all__ = ["Partition"]
