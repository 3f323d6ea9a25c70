"""Checks of the claim that a score is represented linearly, and that the finding is no artefact."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
