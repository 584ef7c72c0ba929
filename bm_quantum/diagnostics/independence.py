"""How many independent draws a series of reads is worth."""

import numpy as np
import scipy.fft

_MOST_ROWS, _MOST_UNITS = 200_000, 16


def effective_reads(rows: np.ndarray, energies: np.ndarray) -> float:
    """From the autocorrelation, in row order, of the energy, the number of units on, and some single units."""
    some = rows[:_MOST_ROWS]
    units = some[:, :: some.shape[1] // _MOST_UNITS + 1].T
    series = np.array([energies[:_MOST_ROWS], some.sum(axis=1), *units], np.float64)
    series = series[np.ptp(series, axis=1) > 1e-9]
    times = [_autocorrelation_time(values) for values in series]
    return len(rows) / max(times, default=1.0)


def _autocorrelation_time(values: np.ndarray) -> float:
    """Summed up to the first pair of lags that chance alone could explain (after Geyer, 1992)."""
    size, values = len(values), values - values.mean()
    if size < 8 or values[1:] @ values[:-1] < 4 / np.sqrt(size) * (values @ values):
        return 1.0
    spectrum = scipy.fft.rfft(values, length := scipy.fft.next_fast_len(2 * size))
    covariances = scipy.fft.irfft(np.abs(spectrum) ** 2, length)[: size - size % 2]
    pairs = (covariances / covariances[0]).reshape(-1, 2).sum(axis=1)
    return float(max(1.0, 2 * pairs[: np.argmax(np.append(pairs, 0) <= 0)].sum() - 1))
