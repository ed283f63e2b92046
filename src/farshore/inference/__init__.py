"""A loaded run: predict, evaluate, calibrate, export."""
