"""Holds nigari to expectations that were recorded from OpenTofu. tests/README.md describes the formats."""
