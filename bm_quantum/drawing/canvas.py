"""What every picture shares."""

from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        return plt.subplots(layout="constrained")[1]
    return ax


def shortened(label: object, length: int) -> str:
    """On one line. The cut is in the middle, since the names of a survey's columns often differ only at their ends."""
    text = "".join(character if character.isprintable() else " " for character in str(label))
    return text if len(text) <= length else f"{text[: length // 2]}…{text[length // 2 + 1 - length :]}"
