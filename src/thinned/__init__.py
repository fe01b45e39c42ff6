"""Neural networks that do not overfit."""
