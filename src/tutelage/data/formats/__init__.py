"""One file format a module; `detect` tells them apart."""
