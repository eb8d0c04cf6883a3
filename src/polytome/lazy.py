"""Names that a package imports on first use, so that a program pays only for what it needs."""

import importlib.util
from collections.abc import Callable, Mapping
from typing import Any

from polytome.errors import InputError


def lazy_names(package: str, modules: Mapping[str, tuple[str, ...]]) -> Callable[[str], Any]:
    """A module-level `__getattr__`. `modules` lists the names that each submodule provides."""

    def find(name: str) -> Any:
        for module, names in modules.items():
            if name in names:
                return getattr(importlib.import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find


def require_extra(extra: str, *modules: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        raise InputError(
            f"This needs Polytome's '{extra}' extra. In its source folder, run: "
            f'pip install ".[{extra}]"'
        )
