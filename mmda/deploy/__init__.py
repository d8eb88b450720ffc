"""A trained detector in forms that run without mmda."""
