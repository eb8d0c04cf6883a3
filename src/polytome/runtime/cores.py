"""How many cores this process may use."""


def core_count() -> int:
    """Within its affinity and its container's CPU quota, which `os.cpu_count` ignores."""
    import joblib

    return joblib.cpu_count()
