"""Linear probes on every head, and the study that evaluates them."""
