"""Raters score a text's slant, from 1 (liberal) to 7 (conservative), and its coherence, from 0 to 1."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
