"""Recorded behaviour: Datasets, Sources and file formats."""
