"""One module for each file format. Each is imported when a file of its format is first used."""
