"""The Single Shot Detector on Gluon. `__init__.pyi` lists the public names; each is imported on first use."""

import lazy_loader

from toyssd import _runtime
from toyssd.utils import progress

__version__ = "0.5.0"

_runtime.prepare_environment()
_runtime.install_import_hook()
progress.configure_logging()
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
