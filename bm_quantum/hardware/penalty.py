"""The penalty that keeps a device from giving a categorical column two values at once.

Among the possible states, a penalty of any size leaves the model's distribution as it is. So it need only make most
reads possible, and the others are discarded like those with a broken chain. A stronger one would use up the device's
range, and freeze each column early in the anneal.
"""

from collections.abc import Sequence

import numpy as np

from bm_quantum.hardware.device import Device
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.network import Network
from bm_quantum.model.constraints import rival_pairs, with_penalties
from bm_quantum.model.graph import Label

# In nats. The strongest is about all that a coupler can apply.
_PENALTIES = (2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0)
_MOST_IMPOSSIBLE_SHARE = 0.25
_BLOCKS_OF_A_TRIAL, _SWEEPS_OF_A_TRIAL = 4, 32


def as_programmed(network: Network, device: Device, placement: Sequence[Label] | None) -> Network:
    """The network with no groups, and the weakest penalty under which a short local anneal seldom breaks one.

    Units that have a `placement` are penalised only where their qubits have a coupler.
    """
    if not len(network.topology.groups):
        return network
    pairs = rival_pairs(network.topology)
    if placement is not None and all(qubit in device.index for qubit in placement):
        qubits = np.array([device.index[qubit] for qubit in placement])
        pairs = pairs[:, device.adjacency[*qubits[pairs]] != 0]
    for penalty in _PENALTIES:
        penalised = with_penalties(network, pairs, penalty)
        if _share_with_a_clash(penalised, pairs) <= _MOST_IMPOSSIBLE_SHARE:
            break
    return penalised


def _share_with_a_clash(penalised: Network, pairs: np.ndarray) -> float:
    rng = np.random.default_rng(0)  # so that a dry run quotes the very job that is then sent
    states = bits.random_states(_BLOCKS_OF_A_TRIAL, penalised.num_units, rng)
    gibbs.sweep(penalised, states, rng, _SWEEPS_OF_A_TRIAL, warm_up=_SWEEPS_OF_A_TRIAL // 2)
    has_a_clash = np.bitwise_or.reduce(states[:, pairs[0]] & states[:, pairs[1]], axis=1, keepdims=True)
    return float(bits.means(has_a_clash)[0])
