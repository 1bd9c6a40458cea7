"""Exports of a literature search: their formats, their fields and their duplicates."""
