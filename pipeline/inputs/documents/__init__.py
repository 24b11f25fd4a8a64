"""Documents: reading their paragraphs, and matching them by name."""
