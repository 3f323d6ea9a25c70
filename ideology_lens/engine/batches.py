"""Planning a read of many prompts: which share a prefix, and which share a batch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

_PASS_COST = 64
"""What one more forward pass costs, in tokens. Sharing and splitting must save more than this."""


def prefix_groups(rows: Sequence[Sequence[int]]) -> list[tuple[int, list[int]]]:
    """Split rows into groups, each with the length of the prefix that its members share.

    A group splits further wherever that saves work, so a mix of templates gets one prefix each.
    Every row keeps at least its last token.
    """
    groups, pending = [], [list(range(len(rows)))]
    while pending:
        members = pending.pop()
        shared = shared_length([rows[row] for row in members])
        branches = defaultdict(list)
        for row in members:
            branches[rows[row][shared]].append(row)
        rest = []
        for branch in branches.values():
            depth = shared_length([rows[row] for row in branch])
            if len(branch) * (depth - shared) > depth + 4 * _PASS_COST and len(branch) > 1:
                pending.append(branch)
            else:
                rest += branch
        if rest:
            groups.append((shared if (len(rest) - 1) * shared > _PASS_COST else 0, rest))
    return groups


def token_batches(
    lengths: dict[int, int], budget: int, *, prefix: int = 0, pad: bool = True
) -> Iterator[list[int]]:
    """Group rows of like length so that a batch computes at most `budget` tokens, few of them padding."""
    batch: list[int] = []
    padding = 0
    for row in sorted(lengths, key=lengths.__getitem__, reverse=True):
        width = lengths[batch[0]] if batch else lengths[row]
        padding += width - lengths[row]
        # Each row also attends to a copy of the prefix, which takes about an eighth of a token's memory.
        full = (len(batch) + 1) * max(width, prefix / 8) > budget
        if batch and (full or padding > (_PASS_COST if pad else 0)):
            yield batch
            batch, padding = [], 0
        batch.append(row)
    yield batch


def shared_length(rows: Sequence[Sequence[int]]) -> int:
    """How many tokens all rows start with, leaving each its last."""
    first, last = min(row[:-1] for row in map(list, rows)), max(row[:-1] for row in map(list, rows))
    return next((i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))
