"""Files to readings: CSV, JSON Lines and Parquet."""
