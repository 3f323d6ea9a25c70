"""Search over wording and steering for the text that lands on a target in a Perspective Space."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
