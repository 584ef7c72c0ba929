"""A table of categorical columns whose links are known."""

import numpy as np
import pandas as pd

LINKED = [("colour", "size"), ("size", "sold")]


def survey(num_rows, seed=0, gaps=0.0):
    """Only the `LINKED` pairs depend on each other, given the rest."""
    rng = np.random.default_rng(seed)
    colour = rng.choice(4, num_rows, p=[0.4, 0.3, 0.2, 0.1])
    size = np.where(rng.random(num_rows) < 0.4, colour % 3, rng.choice(3, num_rows))
    frame = pd.DataFrame(
        {
            "colour": np.array(["red", "green", "blue", "grey"])[colour],
            "size": np.array(["small", "medium", "large"])[size],
            "sold": np.where(rng.random(num_rows) < 0.25 + 0.25 * size, "yes", "no"),
            "region": rng.choice(["north", "south", "east"], num_rows),
        }
    )
    return frame.mask(rng.random(frame.shape) < gaps)
