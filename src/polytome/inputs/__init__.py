"""The kinds of input. Each recognises its columns, reads them, and turns them into features."""

from polytome.inputs.base import Encoder, Input, LeftOut, Port
from polytome.inputs.column import Column
from polytome.inputs.layout import Layout, Role
from polytome.inputs.number_encoder import NumberEncoder
from polytome.runtime.sources import Features

__all__ = [
    "Column",
    "Encoder",
    "Features",
    "Input",
    "Layout",
    "LeftOut",
    "NumberEncoder",
    "Port",
    "Role",
]
