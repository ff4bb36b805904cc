"""`fix`: repaired copies of models."""
