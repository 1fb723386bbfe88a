"""Generates configurations and edits from a seed, and compares nigari with OpenTofu on them."""
