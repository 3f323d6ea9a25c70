"""`il.audit`: which way models lean, how far they can be steered, and where they keep ideology."""
