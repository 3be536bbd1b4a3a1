"""Output units and lexicons."""
