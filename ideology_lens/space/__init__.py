"""Perspective Space: a metric space in which texts that share a perspective lie close together."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
