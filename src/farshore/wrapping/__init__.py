"""Models from elsewhere: what they are given, and how their answers are read."""
