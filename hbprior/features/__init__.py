"""A user's table as rows: its reader, and one module for each term."""
