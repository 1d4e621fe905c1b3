"""Folders, lists and the usual corpora as clips."""
