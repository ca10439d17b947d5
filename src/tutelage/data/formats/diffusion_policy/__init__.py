"""The Zarr replay buffers of Diffusion Policy."""
