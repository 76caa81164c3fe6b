"""Private. Writes traces in other programs' formats."""
