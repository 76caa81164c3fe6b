"""Private. Data only: GPU tables, metrics, scenarios, the probe, templates and examples."""
