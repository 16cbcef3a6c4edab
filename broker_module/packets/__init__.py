"""The one output record: its schema, encoding, framings and files."""
