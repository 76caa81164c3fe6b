"""Private. The desktop window: input, menus and files. What it draws comes from the lanes."""
