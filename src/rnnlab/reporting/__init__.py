"""Figures as plain data, and self-contained pages: HTML with inline SVG, no scripts and no network access."""
