"""Layouts on disk become one index of domain, label and sample."""
