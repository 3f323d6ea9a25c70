"""The one forward path and the one decode loop."""
