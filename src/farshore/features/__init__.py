"""From an index to what a network takes: decoded samples, frozen features and their cache."""
