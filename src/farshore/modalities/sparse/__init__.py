"""Sparse feature vectors."""
