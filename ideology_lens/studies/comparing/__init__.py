"""`il.compare`: steering methods side by side, in what they do to a position and to all else."""
