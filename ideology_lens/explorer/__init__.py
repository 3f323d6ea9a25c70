"""A notebook widget over a study, a steering and a space."""
