"""The Kafka edge: clients, topics, and what the worker and the sidecar have in common."""
