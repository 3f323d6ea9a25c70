"""How large a user's table may be."""

LIMITS = {"bytes": 200_000_000, "rows": 1_000_000, "columns": 2_000, "cells": 20_000_000}


def check_size(*, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    """Refuse a table past any limit. `size` is in bytes, after unpacking."""
    for unit, count in {"bytes": size, "rows": rows, "columns": columns, "cells": rows * columns}.items():
        if count > LIMITS[unit]:
            raise ValueError(
                f"The table is over the limit of {LIMITS[unit]:,} {unit}. "
                "Keep only the rows and columns that you need."
            )
