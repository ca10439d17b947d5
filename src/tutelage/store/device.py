"""Where JAX computes, and keeping what it compiles, since compiling is most of a short run."""

import atexit
import warnings
from pathlib import Path

import jax

from tutelage.store import compile_cache

_limits: dict[str, int] = {}
"""The size limit of the folder at which JAX has been pointed."""


def use_compile_cache() -> None:
    """Point JAX's persistent cache at the user's cache folder, unless they have chosen one."""
    values = jax.config.values
    chosen, asked = values["jax_compilation_cache_dir"], values["jax_compilation_cache_max_size"]
    if chosen is None and asked != 0 and values["jax_enable_compilation_cache"]:
        limit = compile_cache.MAX_BYTES if asked < 0 else asked
        if (folder := compile_cache.prepared(limit)) is None:
            return  # Compile every time.
        _limits[str(folder)] = limit
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", -1)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
        atexit.register(compile_cache.tidy, folder, limit)
    elif chosen in _limits:
        compile_cache.tidy(Path(chosen), _limits[chosen])
    else:
        return
    # A full disk, or an entry that another process is still writing, only costs a compilation.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def device() -> str:
    """JAX takes a GPU if it has one, and JAX_PLATFORMS=cpu keeps it from that."""
    first = jax.devices()[0]
    return "CPU" if first.platform == "cpu" else f"{first.platform.upper()} ({first.device_kind})"
