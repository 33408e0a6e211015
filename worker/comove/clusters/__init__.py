"""The engine: slices in, every maximal subspace alpha-cluster of the window out.

The method is CM-UPALL, from Kontaki, Papadopoulos and Manolopoulos, "Efficient Incremental Subspace
Clustering in Data Streams". Start reading at `tracker`.
"""
