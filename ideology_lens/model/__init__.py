"""Running a model: loading, capture and decoding."""
