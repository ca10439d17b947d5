"""Settings, their YAML, and ML-Agents' trainer files."""
