"""Edits of activations: steering vectors, set points and ablations."""
