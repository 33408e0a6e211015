"""A simulated fleet and an embedded broker, for `comove demo`."""
