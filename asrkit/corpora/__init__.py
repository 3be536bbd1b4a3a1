"""One reader a source, each giving the same records."""
