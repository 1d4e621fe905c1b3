"""Work on a database: enrolling, loading, tuning and calibrating."""
