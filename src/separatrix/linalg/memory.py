"""How much memory this process may use, which decides what is held and what is streamed."""

import os
from contextlib import suppress
from pathlib import Path

_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_allowed() -> float:
    """In bytes: SEPARATRIX_MEMORY_MB, or the least that machine, container and ulimit allow."""
    if setting := os.environ.get("SEPARATRIX_MEMORY_MB"):
        if not setting.isdecimal():
            raise ValueError(f"SEPARATRIX_MEMORY_MB must be a whole number, not {setting!r}.")
        return int(setting) * 2.0**20
    if not hasattr(os, "sysconf"):  # Windows
        return 8 * 2.0**30
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for name in _LIMIT_FILES:
        with suppress(OSError, ValueError):
            limits.append(int(Path(name).read_text()))
    return min(limit for limit in limits if limit > 0)
