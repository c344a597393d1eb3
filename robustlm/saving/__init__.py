"""Models as files: the schema of each format, migrations, and what a stored formula may hold."""
