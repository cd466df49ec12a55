"""Import scikit-learn in a third of the time, by putting off modules that it seldom uses.

While it is being imported, a stand-in answers for each. Afterwards they import as usual.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

#: scikit-learn and SciPy import these for functions that no fit or prediction calls.
_SELDOM_USED = ("pandas", "scipy.stats", "numpy.f2py", "numpy.testing")


def import_scikit_learn() -> None:
    if "sklearn" in sys.modules:
        return
    stand_ins = [_StandIn(name) for name in _SELDOM_USED if name not in sys.modules]
    try:
        for stand_in in stand_ins:
            stand_in._enter()
        import_module("sklearn.base")
    finally:
        for stand_in in stand_ins:
            stand_in._withdraw()


class _StandIn(ModuleType):
    """Answers for a module, which it imports when first asked for anything."""

    def __getattr__(self, name: str) -> Any:
        self._withdraw()
        return getattr(import_module(self.__name__), name)

    def _homes(self) -> list[tuple[dict[str, Any], str]]:
        """Where an imported module is found: in `sys.modules`, and in its package."""
        package, _, name = self.__name__.rpartition(".")
        inside = [(vars(import_module(package)), name)] if package else []
        return [(sys.modules, self.__name__), *inside]

    def _enter(self) -> None:
        for home, name in self._homes():
            home.setdefault(name, self)

    def _withdraw(self) -> None:
        for home, name in self._homes():
            if home.get(name) is self:
                del home[name]
