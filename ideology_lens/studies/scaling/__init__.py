"""Putting texts that people wrote on a scale, and averaging them by speaker, party or date."""
