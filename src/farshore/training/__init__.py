"""The one loop, its checkpoints, the feature cache and the run folder."""
