"""Where the nodes of a network go, so that strong links are short and no two labels overlap."""

import numpy as np
from scipy.sparse.csgraph import shortest_path

# Both loops have long settled by then, for a hundred nodes.
_STEPS = 200


def arranged(strengths: np.ndarray, boxes: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The centre of each node, from a symmetric matrix that is 0 where there is no link.

    `boxes` holds each node's width and height, and `room` those of the picture, in the same unit.
    """
    low, high = boxes / 2, np.maximum(room - boxes / 2, boxes / 2)
    is_linked, shares = strengths.any(axis=1), np.zeros((len(boxes), 2))
    # Nodes with no link stand in rows along the foot, and leave the rest of the picture to the others.
    rows, shares[~is_linked, 0] = np.divmod(np.cumsum(boxes[~is_linked, 0] / room[0]) - low[~is_linked, 0] / room[0], 1)
    row_height = boxes[:, 1].max() / room[1]
    shares[~is_linked, 1] = rows * row_height
    if is_linked.any():
        spread = _by_stress(_distances(strengths[np.ix_(is_linked, is_linked)]))
        corner = np.array([0, (rows.max() + 2) * row_height if len(rows) else 0])
        shares[is_linked] = corner + (1 - corner) * (spread - spread.min(axis=0)) / np.ptp(spread, axis=0)
    return _parted(low + (high - low) * shares, boxes, low, high)


def _parted(points: np.ndarray, boxes: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    for _ in range(_STEPS):
        offsets = points[:, None] - points
        overlaps = (boxes[:, None] + boxes) / 2 - np.abs(offsets)
        do_overlap = (overlaps > 0).all(axis=2) & ~np.eye(len(points), dtype=bool)
        if not do_overlap.any():
            break
        # Each of the two moves a little over half of the shorter way out.
        is_shorter = overlaps == overlaps.min(axis=2, keepdims=True)
        pushes = np.sign(offsets) * overlaps * is_shorter * do_overlap[..., None]
        points = (points + 0.55 * pushes.sum(axis=1)).clip(low, high)
    return points


def _distances(strengths: np.ndarray) -> np.ndarray:
    """Along links, of which the weakest are twice as long as the strongest. Parts with no path lie a little farther."""
    lengths = np.where(strengths > 0, 2 - strengths / max(strengths.max(), 1e-300), 0)
    distances = shortest_path(lengths, directed=False)
    return np.where(np.isinf(distances), 1 + 0.7 * distances[np.isfinite(distances)].max(), distances)


def _by_stress(distances: np.ndarray) -> np.ndarray:
    """Stress majorisation (Gansner, Koren and North, 2004), from classical scaling."""
    size = len(distances)
    centring = np.eye(size) - 1 / size
    variances, axes = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    # A fixed jitter parts the nodes that have the same neighbours.
    points = np.random.default_rng(0).normal(0, 0.05, (size, 2))
    points += (axes * np.sqrt(variances.clip(min=0)))[:, :-3:-1]
    stiffness = np.divide(1, distances**2, out=np.zeros_like(distances), where=distances > 0)
    solver = np.linalg.pinv(np.diag(stiffness.sum(axis=1)) - stiffness)
    for _ in range(_STEPS):
        offsets = points[:, None] - points
        lengths = np.linalg.norm(offsets, axis=2).clip(min=1e-9)
        points = solver @ ((stiffness * distances / lengths)[..., None] * offsets).sum(axis=1)
    return points
