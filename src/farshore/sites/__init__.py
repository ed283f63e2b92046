"""A trained model at a new site: whether to trust it, what to label, and how to learn from those labels."""
