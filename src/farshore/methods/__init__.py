"""One file per method. The names exported here are all that a new method needs."""

from farshore.methods.base import Method, Needs, Stage, Update
from farshore.methods.context import Batch, Context, Forward
from farshore.methods.registry import register
from farshore.models.network import Head
from farshore.settings import Options

__all__ = ["Batch", "Context", "Forward", "Head", "Method", "Needs", "Options", "Stage", "Update", "register"]
