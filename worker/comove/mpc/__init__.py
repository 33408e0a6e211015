"""Model-based projective clustering: arrays in, peer groups and outlier scores out."""
