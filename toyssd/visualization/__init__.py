"""Charts, drawing on images, and HTML reports. Matplotlib loads on first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"grids": ["draw_grid", "draw_box_outline"]})
