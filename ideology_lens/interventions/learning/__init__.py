"""`Steering.learn`: a low-rank edit, trained to make a model state graded positions."""
