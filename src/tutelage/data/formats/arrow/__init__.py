"""Opening Parquet and Arrow files of any writer safely."""
