"""A model by its path, with no warehouse."""
