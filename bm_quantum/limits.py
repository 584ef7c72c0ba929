"""The stated limits, and the checks that refuse an argument before anything is allocated."""

import math
import numbers

import numpy as np

from bm_quantum.errors import InputError, LimitError

MAX_UNITS = 10_000_000
MAX_LINKS = 100_000_000
MAX_MAGNITUDE = 1e12
MAX_READS = 100_000_000
MAX_SAMPLE_VALUES = 4_000_000_000
MAX_SWEEPS = 1_000_000_000
MAX_ENUMERATED_UNITS = 32
MAX_ENUMERATED_STATES = 2**25
MAX_CATEGORIES = 1000
MAX_UNPACKED_BYTES = 2_000_000_000
MAX_TABLE_CELLS = 1_000_000_000
MAX_SHEET_CELLS = 120_000_000

Seed = int | np.random.Generator | None


def check_limit(what: str, size: float, limit: float) -> None:
    if size > limit:
        raise LimitError(f"{size:,} {what} is past the limit of {limit:,}; use fewer, or split the work.")


def check_count(name: str, value: object, *, least: int = 1, most: int = MAX_SWEEPS) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    if int(value) > most:
        raise LimitError(f"{name} is {int(value):,}, past the limit of {most:,}; use a smaller number.")
    return int(value)


def check_number(name: str, value: object, *, positive: bool = False) -> float:
    """Return a finite float that is zero or more, or above zero if `positive`."""
    number = float(value) if isinstance(value, numbers.Real) else math.nan
    if not 0 <= number <= MAX_MAGNITUDE or (positive and number == 0):
        least = "above 0" if positive else "0 or more"
        raise InputError(f"{name} must be a number, {least} and at most {MAX_MAGNITUDE:g}, not {value!r}.")
    return number


def check_reads(num_reads: object, num_units: int) -> int:
    reads = check_count("num_reads", num_reads, most=MAX_READS)
    check_limit("sampled values (reads × units)", reads * num_units, MAX_SAMPLE_VALUES)
    return reads


def random_generator(seed: Seed) -> np.random.Generator:
    try:
        rng = np.random.default_rng(seed)
    except TypeError, ValueError:
        raise InputError(f"seed must be a whole number, 0 or more, or a Generator, not {seed!r}.") from None
    # The kernels take 64 raw bits at a time, which not every bit generator gives.
    return rng if isinstance(rng.bit_generator, np.random.PCG64) else np.random.default_rng(rng.integers(2**63))
