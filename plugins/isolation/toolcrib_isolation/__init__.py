"""The `process`, `venv`, `sandbox` and `container` runners."""

from typing import TYPE_CHECKING

from toolcrib.support import lazy_exports

if TYPE_CHECKING:
    from toolcrib_isolation.packing.packer import Packer
else:
    __getattr__ = lazy_exports(__name__, {"Packer": "packing.packer"})

__all__ = ["Packer"]
