"""Private. One module a format; `registry` lists them and `loading` picks one by content."""
