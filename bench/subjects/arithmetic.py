"""The work of the CPU-bound reconciler, which the harness repeats to check the answers."""


def burn(seed: int) -> int:
    """A few milliseconds of pure Python, which never releases the GIL of its own accord."""
    state = seed
    for _ in range(50_000):
        state = (state * 75 + 74) % 65_537
    return state
