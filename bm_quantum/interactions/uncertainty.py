"""The standard errors of a fit: the choice of a method that the work allows, and what the user must be told."""

from functools import partial

import numpy as np

from bm_quantum.errors import LimitError
from bm_quantum.inference.columns import Columns
from bm_quantum.interactions import information
from bm_quantum.interactions.error_bars import StandardErrors, blank_constant_columns, gathered
from bm_quantum.interactions.information import Covariance
from bm_quantum.interactions.joint import JointErrors
from bm_quantum.interactions.nodewise import NodewiseErrors
from bm_quantum.interactions.penalty_shape import penalty_root
from bm_quantum.interactions.strengths import Strengths
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.completions import completed, resampled
from bm_quantum.learning.rows import Rows
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers import equilibrium
from bm_quantum.samplers.survey import LAGS_TO_A_READ

# Work is roughly in nanoseconds on one core. This share of a long run's is two seconds on usual sizes.
_SHARE_OF_TRAINING_WORK = 0.2
# For a word of 64 draws of two statistics; for a multiplication in BLAS; and for each draw of each unit's predictor.
_WORK_OF_A_COINCIDENCE, _WORK_OF_A_PRODUCT, _WORK_OF_A_FEATURE = 0.3, 0.04, 6.0
# Whatever the effort, the few square matrices that are held at once stay under 8 GB.
_MOST_JOINT_PARAMETERS = 14_000
# An inverse from fewer draws for each parameter is too rough to be corrected. With the more, its bias is 2%.
_FEWEST_DRAWS_PER_PARAMETER, _DRAWS_PER_PARAMETER = 6, 50
# The draws must show rare pairs, and the distance from the optimum, with much less noise than the rows do.
_DRAWS_PER_OBSERVATION = 16
# These leave an error of about 1% in the standard error of a common pair, and the fewest about 4%.
_FEWEST_DRAWS, _USUAL_DRAWS = 2**11, 2**15
# A lag leaves a correlation of up to 0.3, so each later draw of a chain is worth (1 − 0.3) / (1 + 0.3).
_MOST_CHAINS, _WORTH_OF_A_LATER_DRAW = 2**15, 0.54
# Draws are held a byte to a value.
_MOST_DRAWN_VALUES = 2**27
# The point between the fit and the truth has settled by then.
_EXACT_REPEATS = 3
# Many times more than a bridge has components.
_HINT_ROWS = 1024
# In standard errors. Nearer than the first, it widens them by under 12%. Past the second, they describe another model.
_DISTANCE_TO_MENTION, _FARTHEST_DISTANCE = 0.5, 3.0


def standard_errors(
    model: BoltzmannMachine, columns: Columns, strengths: Strengths, rows: Rows, effort: float, rng: np.random.Generator
) -> StandardErrors:
    """For a machine that was fitted to the rows by penalised maximum likelihood. If they cannot be had, it says why."""
    rows = rows.merged()
    work = effort * _SHARE_OF_TRAINING_WORK * defaults.run_work(model.graph, rows.size)
    try:
        errors, method, caveats = _best_errors(model, columns, rows, work, rng)
        found = gathered(model.network.parameters, columns, strengths, errors.by_column(columns))
    except _NoErrors as reason:
        return StandardErrors.unknown(columns, str(reason))
    except (LimitError, MemoryError, np.linalg.LinAlgError) as error:
        # A run that is finished, and perhaps paid for, must still get its tables and its report.
        return StandardErrors.unknown(columns, f"they could not be computed ({error}).")
    found.method, found.l2, found.caveats = method, errors.precision / rows.size, caveats
    blank_constant_columns(found, columns, rows)
    return found


class _NoErrors(Exception):
    """Its message is the reason."""


def _best_errors(
    model: BoltzmannMachine, columns: Columns, rows: Rows, work: float, rng: np.random.Generator
) -> tuple[JointErrors | NodewiseErrors, str, list[str]]:
    """With the name of their method, and any caveats."""
    network = model.network
    try:
        if information.can_enumerate(network, rows):
            covariances = partial(information.exact_covariances, rows=rows)
            errors = JointErrors(network, penalty_root(model, columns), covariances, rows.size, repeats=_EXACT_REPEATS)
            return errors, "observed information, exact", _caveats_of_distance(errors.distance)
        if num_draws := _joint_draws(network, rows, work):
            covariances = partial(_drawn_covariances, rows=rows, num_draws=num_draws, work=work, rng=rng)
            repeats = int(_joint_draws(network, rows, work / 2) > num_draws / 3)
            errors = JointErrors(network, penalty_root(model, columns), covariances, rows.size, repeats=repeats)
            return errors, f"observed information, from {num_draws:,} draws", _caveats_of_distance(errors.distance)
        reason = "there are too many links to treat together at this effort"
    except np.linalg.LinAlgError:
        reason = "the likelihood of these rows has no peak at this model"

    num_draws = _nodewise_draws(network, columns, rows, work)
    if not num_draws:
        raise _NoErrors("there are too many links for the effort. Give `couplings` more, such as effort=10.")
    nodewise = NodewiseErrors(
        network, penalty_root(model, columns), _draw(network, rows, num_draws, work, rng)[0], rows, rng
    )
    method = f"each column's regression on the rest, from {num_draws:,} draws"
    return nodewise, method, [f"The standard errors are approximate, because {reason}."]


def _caveats_of_distance(distance: float) -> list[str]:
    fact = f"the model is {distance:.1f} standard errors from the optimum for these rows"
    if distance > _FARTHEST_DISTANCE:
        raise _NoErrors(f"{fact}. Give the rows that it was trained on, or train it for more steps.")
    return [f"The standard errors are widened, because {fact}."] if distance > _DISTANCE_TO_MENTION else []


def _joint_draws(network: Network, rows: Rows, work: float) -> int:
    """How many draws to take, or 0 if the work does not allow enough. Gaps are worth as much work again."""
    size = len(network.parameters)
    work_of_a_draw = _WORK_OF_A_COINCIDENCE * size**2 / 2 / LANES + _work_of_sampling(network)
    affordable = (work - _WORK_OF_A_PRODUCT * size**3) / work_of_a_draw
    if size > _MOST_JOINT_PARAMETERS or affordable < _FEWEST_DRAWS_PER_PARAMETER * size:
        return 0
    wanted = max(_USUAL_DRAWS, _DRAWS_PER_PARAMETER * size, _DRAWS_PER_OBSERVATION * rows.size)
    return LANES * bits.count_blocks(int(min(wanted, affordable)))


def _nodewise_draws(network: Network, columns: Columns, rows: Rows, work: float) -> int:
    sizes = columns.totals(1.0 + np.diff(network.topology.adjacency.starts))
    work_for_each_value = _WORK_OF_A_PRODUCT * sizes**2 / 2 + _WORK_OF_A_FEATURE * sizes
    affordable = work / (columns.widths @ work_for_each_value + _work_of_sampling(network))
    if affordable < max(_FEWEST_DRAWS, _FEWEST_DRAWS_PER_PARAMETER * sizes.max()):
        return 0
    wanted = max(_USUAL_DRAWS, _DRAWS_PER_OBSERVATION * rows.size)
    return LANES * bits.count_blocks(int(min(wanted, affordable, _MOST_DRAWN_VALUES / network.num_units)))


def _work_of_sampling(network: Network) -> float:
    """For one draw, at a usual 64 sweeps for a block of 64."""
    return 2.0 * network.topology.sweep_work


def _draw(network: Network, rows: Rows, count: int, work: float, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Packed draws, and how many independent ones they are worth. The rows show where the modes are."""
    hints = completed(network, resampled(rows, _HINT_ROWS, rng), rng)
    request = equilibrium.Request(hints, work / equilibrium.MOST_WORK)
    first = equilibrium.draw(network, min(count, _MOST_CHAINS), rng, request)
    if count <= _MOST_CHAINS:
        return first.states, first.info["effective_reads"]
    if first.info["start"] != "mixed":
        rest = equilibrium.draw(network, count - _MOST_CHAINS, rng, request)
        return np.concatenate([first.states, rest.states]), first.info["effective_reads"] + rest.info["effective_reads"]
    # Chains that are in equilibrium give later states for a fraction of the sweeps, at the cost of some correlation.
    rounds = [first.states]
    while len(rounds) * _MOST_CHAINS < count:
        rounds.append(rounds[-1].copy())
        gibbs.sweep(network, rounds[-1], rng, first.info["num_sweeps"] // LAGS_TO_A_READ)
    return np.concatenate(rounds)[: count // LANES], _MOST_CHAINS + (count - _MOST_CHAINS) * _WORTH_OF_A_LATER_DRAW


def _drawn_covariances(
    network: Network, rows: Rows, num_draws: int, work: float, rng: np.random.Generator
) -> tuple[Covariance, Covariance]:
    states, worth = _draw(network, rows, num_draws, work, rng)
    free = information.free_covariance(network.topology, states, rows.size)._replace(num_draws=worth)
    # A pair of completions takes three counts of coincidences.
    return free, information.clamped_covariance(network, rows, num_draws // 3, rng)
