"""The Kafka edge: clients, topics, and the loops that drive the pipeline. Start reading at `worker`."""
