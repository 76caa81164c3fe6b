"""Pictures and reports, made with no display."""
