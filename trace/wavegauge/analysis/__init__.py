"""Private. Turns a trace into plain data, which every front end shows as it is."""
