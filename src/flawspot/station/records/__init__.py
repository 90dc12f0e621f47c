"""The records folder: a SQLite database, and the images that its records name."""
