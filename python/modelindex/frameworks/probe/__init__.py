"""`probe`: feeding a model, and looking at its values."""
