"""The registry of methods."""

from farshore.methods.base import Method
from farshore.plugins import AnyClass, Registry
from farshore.plugins import load_plugins as load_plugins

RESERVED = """
acvc adabn augmix btda coral dan dann dsbf dson dsu efdmix ema erm fixmatch gud jigen lp-ft m-ada mad mcd mdd
mean-teacher miro mixstyle mixup mmd-aae ocda padain randconv ridge rsc self-train swad wise-ft
""".split()  # noqa: SIM905
"""The names of the first release, which a plugin cannot take. It may take any other."""

METHODS: Registry[Method] = Registry("method", "farshore.methods", RESERVED)
available = METHODS.available


def register(method: AnyClass) -> AnyClass:
    """A class decorator that makes a method available under its `name`."""
    return METHODS.register(method)
