"""Steering: shifting the outputs of heads along a direction that the probes found."""
