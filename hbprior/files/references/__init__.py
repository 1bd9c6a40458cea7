"""Exports of a literature search: their formats and their fields, for every command."""
