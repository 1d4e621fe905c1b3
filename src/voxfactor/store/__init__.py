"""The speaker database, one SQLite file: its SQL and its migrations."""
