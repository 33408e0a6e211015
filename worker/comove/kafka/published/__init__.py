"""What the workers and sidecars have committed, read back for the page."""
