"""Train on the domain you have labels for, and ship a model that holds on unseen ones."""
