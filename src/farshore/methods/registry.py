"""The registry of methods."""

from farshore.methods.base import Method
from farshore.plugins import AnyClass, Registry

METHODS: Registry[Method] = Registry("method", "farshore.methods", shares_names_with="farshore.learners")
available = METHODS.available


def register(method: AnyClass) -> AnyClass:
    """A class decorator that makes a method available under its `name`."""
    return METHODS.register(method)
