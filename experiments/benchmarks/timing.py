"""Timing of a job beside its alternative."""

import time


def race(label, ours, theirs, rounds=3):
    """Print the best time of each over alternating rounds, and return both results."""
    best, results = [float("inf")] * 2, [None, None]
    for _ in range(rounds):
        for side, job in enumerate((ours, theirs)):
            start = time.perf_counter()
            results[side] = job()
            best[side] = min(best[side], time.perf_counter() - start)
    print(f"{label}: {best[0]:.2f} s against {best[1]:.2f} s, {best[1] / best[0]:.1f}x", flush=True)
    return results
