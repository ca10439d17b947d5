"""Making, stepping and recording Gymnasium environments."""
