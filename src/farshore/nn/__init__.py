"""Plain PyTorch layers and losses, for use in any model."""

from farshore.nn.mad import MADHead

__all__ = ["MADHead"]
