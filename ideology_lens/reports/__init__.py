"""Whole studies as one page: the replication of the two papers, and the audit of a model."""
