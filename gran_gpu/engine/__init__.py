"""The only code that knows about devices, tiles and threads."""
