"""What runs a model and measures it: generation, sweeps, lean, ablation scans and dials."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
