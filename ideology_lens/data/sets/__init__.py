"""The built-in data sets and texts, one file each."""
