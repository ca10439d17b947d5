"""Where JAX computes, and keeping what it compiles, since compiling is most of a short run."""

import os
from pathlib import Path

import jax


def use_compile_cache() -> None:
    """Point JAX's persistent cache at the user's cache folder, unless they have chosen one."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tutelage"
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except (OSError, RuntimeError):
        return  # No home that can be written to: compile every time.
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def device() -> str:
    """JAX takes a GPU if it has one, and JAX_PLATFORMS=cpu keeps it from that."""
    first = jax.devices()[0]
    return "CPU" if first.platform == "cpu" else f"{first.platform.upper()} ({first.device_kind})"
