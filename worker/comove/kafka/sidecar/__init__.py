"""`comove outliers`: slices in, alerts and models out."""
