"""The file format. See docs/file-format.md."""
