"""From ticks to outlier alerts, with no I/O and no clocks."""
