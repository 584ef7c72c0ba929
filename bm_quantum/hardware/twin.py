"""The device of a matched control: it has a real one's layouts and prices, and answers with coin flips."""

import dimod
import numpy as np

from bm_quantum.hardware.ledger import Tally
from bm_quantum.hardware.submission import Parcel, Submitter

NAME = "random starts"


class CoinFlips(Submitter):
    """Keeps a ledger of what each job would have cost, and sends nothing anywhere."""

    def recover(self, tally: Tally) -> None:
        """No answer is ever outstanding."""

    def close(self) -> None:
        """The connection belongs to the real annealer."""

    def _dispatch(self, parcel: Parcel) -> dimod.SampleSet:
        problem = parcel.problem
        # The gauges are random, and come from the caller's seed.
        rng = np.random.default_rng([len(self.ledger.entries), *np.packbits(problem.flipped).tolist()])
        chains = rng.integers(2, size=(parcel.num_reads, len(problem.lengths)), dtype=np.int8)
        reads = np.repeat(chains, problem.lengths, axis=1)
        return dimod.SampleSet.from_samples((reads, problem.qubits), "BINARY", np.zeros(len(reads)), sort_labels=False)
