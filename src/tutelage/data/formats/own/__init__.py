"""Our own dataset format, which `formats.parquet_writer` writes."""
