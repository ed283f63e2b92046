"""Backbones as a sequence of blocks; a network is a backbone, a neck and a head."""
