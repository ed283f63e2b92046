"""Adapters change a trained model for one site."""
