"""The kinds of file that hold a table, each read as Sheets."""
