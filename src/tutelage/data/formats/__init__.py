"""A package for each family of file formats; `detect` tells them apart."""
