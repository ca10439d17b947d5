"""RLlib's JSON lines and Parquet files."""
