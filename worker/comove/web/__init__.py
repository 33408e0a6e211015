"""The HTTP edge: metrics and health, the page, and the page as a report."""
