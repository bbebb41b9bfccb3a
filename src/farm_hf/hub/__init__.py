"""Model cards, and one exporter for each target."""
