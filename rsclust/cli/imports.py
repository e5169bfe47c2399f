"""What the program keeps other libraries from importing."""

import sys

_UNUSED = ("pandas", "pyproj")


class WithoutExtras:
    """An import finder. scikit-learn and pyogrio load these wherever they are installed, which takes
    40 MiB, and the program never uses them. A Dask client must match its cluster's packages."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in _UNUSED and "dask" not in sys.modules:
            raise ModuleNotFoundError(f"The rsclust program does not load {name}.", name=name)
