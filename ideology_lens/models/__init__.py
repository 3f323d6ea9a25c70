"""Loading models, and turning texts and conversations into their tokens."""
