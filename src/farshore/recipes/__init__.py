"""The papers' settings as YAML files."""
