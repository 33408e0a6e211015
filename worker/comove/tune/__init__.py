"""Settings found from a sample, by how far it beats shuffled copies of itself. No I/O."""
