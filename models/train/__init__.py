"""Trains the bundled model. See models/README.md."""
