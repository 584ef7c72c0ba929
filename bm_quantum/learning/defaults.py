"""Every heuristic of training, each with its reason.

Work is counted as in `kernels.runtime`. It only ever chooses how long to train, or between methods that are both right.
"""

import math

import numpy as np

from bm_quantum.inference.class_chains import ROUNDS_TO_READ, ROUNDS_TO_SETTLE
from bm_quantum.kernels import bits
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Topology
from bm_quantum.learning.rows import Rows
from bm_quantum.model.graph import Graph
from bm_quantum.samplers.mixture import far_apart_centres

# The length of a run

# What Python adds to a step, or to one temperature of a bridge.
WORK_AROUND_A_STEP = 2e5
# Up to these sizes a default run takes under a minute on two cores. Beyond, its work grows as their root.
WORK_OF_A_RUN, PARAMETERS_OF_A_USUAL_RUN, ROWS_OF_A_USUAL_RUN = 1.1e10, 20_000, 50_000
# Only the rows that are still wrong teach a classifier anything, so it needs more passes over them.
WORK_FOR_TARGETS = 3
# A large dense layer with many rows is still learning fast when that work is done, and its links take a fraction of
# the time of others. So it gets up to this many times the work.
MOST_WORK_FOR_DENSE_LAYERS, ROWS_THAT_ARE_SOON_LEARNT = 5.0, 2000
# The rate needs this many steps to decay gently; past the most, doubling a run gains hundredths of a nat.
FEWEST_STEPS, MOST_STEPS = 1000, 40_000
# Enough records for a smooth curve, and so that a setback costs a fiftieth of the run.
RECORDS = 50
# A score for each batch of reads would outweigh the training, if there were more than this.
MOST_BATCHES_TO_SCORE = 200


def steps(graph: Graph, observations: float, step_work: float, *, is_designed: bool) -> int:
    """More for more parameters, and more again with hidden units, whose likelihood is not concave."""
    parameters = graph.topology.num_units + graph.topology.num_links
    wanted = max(12 * parameters, min(observations, 40 * parameters)) if graph.hidden else 2 * parameters
    # There is no more to learn than the patterns that can occur, or than a few rows can tell.
    patterns = min(2 ** min(len(graph.visible), 16), math.inf if is_designed else observations / 4)
    wanted = min(wanted, MOST_STEPS, 200 * patterns)
    affordable = run_work(graph, observations) / step_work
    return int(max(FEWEST_STEPS, round(min(wanted, affordable), -2)))


def steps_on_chosen_links(observations: float) -> int:
    """Links that the rows have chosen are well determined, so steps need only bring their noise below the rows' own."""
    return max(250, int(observations / 4))


def run_work(graph: Graph, observations: float) -> float:
    parameters = graph.topology.num_units + graph.topology.num_links
    size = max(1.0, parameters / PARAMETERS_OF_A_USUAL_RUN, min(observations / ROWS_OF_A_USUAL_RUN, 9))
    multiple = WORK_FOR_TARGETS if graph.targets.units else 1.0
    if graph.hidden and len(graph.topology.tiling.tiles):
        room_to_learn = min(parameters / PARAMETERS_OF_A_USUAL_RUN, observations / ROWS_THAT_ARE_SOON_LEARNT)
        multiple = max(multiple, min(math.sqrt(room_to_learn), MOST_WORK_FOR_DENSE_LAYERS))
    return WORK_OF_A_RUN * math.sqrt(size) * multiple


# Convergence, with no hidden units

# A misfit of z standard errors adds z² of what sampling error already costs, so this one adds a sixteenth.
MISFIT_OF_CONVERGENCE = 0.25
# The gradient is averaged over the end of a round, where the rate is a fifth of its peak or less.
SETTLED_FROM = 0.7
# A run that has not converged doubles its length, this often at most and within twice the work of a run.
MOST_DOUBLINGS = 4
# L-BFGS needs a few hundred exact evaluations. At this work each, 20 units, they take about two seconds.
WORK_OF_AN_EXACT_FINISH, MOST_EXACT_EVALUATIONS = 2.2e6, 1000
# With exact moments and no penalty to tune, steps only bring L-BFGS near the peak, and give the history its records.
STEPS_BEFORE_AN_EXACT_FINISH = 100
# The data's moments are summed in float32, so a smaller gradient means nothing.
EXACT_GRADIENT_TOLERANCE = 1e-7
# Odds of e^-60 are as good as never, and with no penalty a parameter might otherwise have no bound.
LARGEST_EXACT_PARAMETER = 60.0


# The update

# Beyond this, more rows or chains gain less than more steps do.
BATCH_SIZE = 256
# The centres average over about 50 batches: long against their noise, and short against learning.
CENTRE_DECAY = 0.02
# The spread of a unit's first field, and of a weight that begins afresh: enough to tell hidden units apart.
FIRST_FIELD_SPREAD, FRESH_WEIGHT_SPREAD = 0.3, 0.1


def learning_rate(graph: Graph, num_steps: int | None) -> float:
    """Adam moves every weight by about the rate, so a unit with more links needs a smaller one.

    With hidden units it is as high as the reach allows, since the noise shakes a machine out of poor optima; past
    0.08 it drives units into saturation. A short run must go further with each step, and a very long one can afford
    less noise. A run with no end, whose `num_steps` is None, never settles and so must be quiet throughout.
    """
    degrees = np.diff(graph.topology.adjacency.starts).astype(np.float64)
    typical_degree = max(1.0, (degrees**2).sum() / max(1.0, degrees.sum()))
    root_degree = math.sqrt(typical_degree)
    rate = min(0.08, 0.7 / root_degree) if graph.hidden else min(0.04, 0.12 / root_degree)
    if num_steps is None:
        return rate / 4
    usual_steps = min(max(num_steps, 2000), MOST_STEPS)
    return rate * min(3.0, math.sqrt(usual_steps / num_steps))


def decay(progress: float) -> float:
    """The share of the rate to use: all of it at first, then falling to nearly none as noise must settle."""
    return min(1.0, 0.002 + ((1 - progress) / 0.7) ** 2)


def adam_memory(updates: int) -> float:
    """It grows, because Adam is biased where a pair of units is on together less often than it recalls."""
    return min(updates, 100 + updates / 8)


# The length of a step, in nats of spread

# Below the least, nothing would be learnt.
SHRINK_AFTER_A_SETBACK, LEAST_REACH = 2.0, 0.1
# The spread is measured on 128 states, so it is noisy: the rate follows it slowly, and only a clear excess is cut.
STEP_SIZE_GAIN, TOLERATED_EXCESS = 0.1, 1.5
# This many setbacks bring the reach down to its least. If there are more, shorter steps were not the cure.
MOST_HARMLESS_SETBACKS = 5


def reach(num_steps: int) -> float:
    """Large machines learn slowly with steps under 2 nats. A long run can afford that, and gains from less noise."""
    return 2 * min(1.0, (5000 / num_steps) ** 0.3)


def tolerated_loss(log_likelihood: float, decay: float) -> float:
    """Before a stretch is undone. At the full rate, the noise of a sound run costs up to a third of the likelihood."""
    return max(10.0, abs(log_likelihood)) * (0.1 + 0.35 * decay)


# Chains

# A row's chain starts from nothing, and then has only to follow the updates since its last batch.
SWEEPS_TO_SETTLE_A_ROW, SWEEPS_PER_VISIT_TO_A_ROW = 16, 3
# Exact moments are used up to the work of the chains that they replace.
WORK_OF_QUICK_EXACT_MOMENTS = 50_000
# Under full weights the optimiser satisfies the gradient by reweighting the chains that it has, and they stop
# exploring. A third still damps the swings between modes.
WEIGHT_POWER = 1 / 3
# Log weights of this spread leave 1/e of the chains effective.
MOST_WEIGHT_SPREAD = 1.0
# A smaller machine is close enough to a mixture for careful steps to be the better ones too.
FEWEST_LINKS_TO_BE_BOLD = 10_000
# Many rough bridges renew more than a few fine ones. The last are this many times finer, which halves their error.
RENEWAL_STRIDE, FINENESS = 0.6, 4
# A short bridge takes about this many temperatures, and a hopeless one is cut.
STEPS_OF_A_SHORT_BRIDGE, MOST_STEPS_OF_A_BRIDGE = 8, 200
# With fewer components a bridge misses modes. With more, and no clusters to need them, its islands are too small.
COMPONENTS = (32, 64, 128, 256)
# For the tempering sampler. The swap rates of this many steps are steady enough to space the rungs by.
RUNGS, STEPS_BETWEEN_LADDER_TUNINGS = 8, 200


def num_chains(topology: Topology, sweep_cost: int, exact_rows: float) -> int:
    """A batch's worth, and up to 1,024 where they cost less than Python does.

    Where the data's moments are those of `exact_rows` rows, the chains must be many enough to do them justice.
    """
    cheap_blocks = int(np.clip(6000 / (topology.sweep_work * sweep_cost), 4, 16))
    for_the_rows = min(exact_rows / 128, 4096) / sweep_cost
    return LANES * max(cheap_blocks, bits.count_blocks(int(for_the_rows)))


def sweeps(topology: Topology, chains: int, sweep_cost: int) -> int:
    """Two for each step, and up to eight where they cost less than Python does."""
    work_of_a_sweep = bits.count_blocks(chains) * topology.sweep_work * sweep_cost
    return int(np.clip(WORK_AROUND_A_STEP / 4 / work_of_a_sweep, 2, 8))


def careful_steps_at_first(num_steps: int) -> float:
    """Enough for the barriers between modes to have risen, and for a sound model to have been scored."""
    return min(0.08 * num_steps, 500)


def settling_steps(num_steps: int) -> float:
    """The end of a round, whose rates add up to a dozen full steps: enough to set the modes' shares right."""
    return 0.2 * num_steps * min(1.0, (2000 / num_steps) ** (1 / 3))


# With no hidden units, the share of those steps that go without bridges. The rest hold a few fine ones.
UNBRIDGED_SHARE = 0.8
# Renewal's work, for each unit that steps take. Where it replaces every chain, nothing else explores.
SHARE_FOR_RENEWAL = 1.0


def share_for_partial_renewal(families: float) -> float:
    """A bridge that yields only a few independent chains is worth less of the work."""
    return float(np.clip(families / 32, 0.1, 0.5))


def components(rows: Rows, *, is_designed: bool) -> int:
    """At least two for each cluster of rows, the spare ones being for modes that the data does not have.

    Once far-apart centres have reached every cluster, the distance to the farthest row falls sharply.
    """
    chosen, most = COMPONENTS[0], COMPONENTS[-1]
    _, radii = far_apart_centres(rows.values[:: len(rows.values) // (8 * most) + 1], most)
    for count in COMPONENTS:
        # To under 0.6 of what it was, and by more than the few bits that narrow rows differ in anyway.
        has_fallen = radii[count // 2 - 1] > 1.7 * radii[count - 1] + 4
        # In a small sample it also falls as the rows run out.
        if has_fallen and (is_designed or count <= rows.size / 4):
            chosen = min(most, 2 * count)
    return chosen


def bridge_blocks(num_components: int) -> int:
    """A batch's worth of chains, and at least four for each island."""
    return bits.count_blocks(max(BATCH_SIZE, 4 * num_components))


def bridge_work(topology: Topology, num_components: int, num_blocks: int, num_steps: int) -> float:
    """Each temperature has two sweeps, an energy, and the components' densities. Scouts and fitting cost six more."""
    block_work = 3 * topology.sweep_work + 2 * num_components * (topology.num_units + 4 * LANES)
    return (num_steps + 6) * (num_blocks * block_work + WORK_AROUND_A_STEP / 2)


# Targets

# A vote in training is rough and quick. The states that are compared then part ways for a few sweeps more.
SWEEPS_TO_A_VOTE, SWEEPS_SIDE_BY_SIDE = 5, 3
# A field that turns about a fifth of the voters. Less is noisier, and more is no longer a slope.
NUDGE = 1.0
# In nats: how much rows differ in what stronger weights do to the log chance of their class.
SPREAD_OF_A_PREDICTION = 1.0
# The rows whose predictions are marked, and the chains for each, in a record and at the end of a run.
ROWS_TO_MARK, RUNS_TO_MARK = (1000, 10_000), (2, 4)


def generative_share(graph: Graph) -> float:
    """A hundredth keeps the samples sound. With ten times that, a few hidden units ignore a subtle target.

    The likelihood also teaches copies to follow each other and not the inputs, which makes their vote too sure. So
    with copies a whole row has no more weight than one of its values.
    """
    if not graph.targets.copies:
        return 0.01
    num_copies = sum(map(len, graph.targets.copies.values()))
    return min(0.003, 1 / (len(graph.visible) + num_copies))


def conditional_passes(graph: Graph, *, has_gaps: bool) -> float:
    """The work of the conditional phase for a block of rows, in sweeps. Two of them count the moments."""
    if graph.targets.copies:
        return SWEEPS_TO_A_VOTE + 2 * SWEEPS_SIDE_BY_SIDE + 5
    num_questions = len(graph.targets.questions)
    if num_questions == 1 and not has_gaps and not graph.hidden_units_are_linked:
        return 3
    return (ROUNDS_TO_SETTLE + ROUNDS_TO_READ) * (1 + num_questions) + 2 * SWEEPS_SIDE_BY_SIDE + 3


# Scores

# An estimate costs about a third as much as this many steps, and so does a small machine's exact score of the fewer.
STEPS_BETWEEN_ESTIMATES, STEPS_BETWEEN_EXACT_SCORES = 80, 10
# With validation rows, training stops after this share of its steps with no new best.
PATIENCE = 0.4
# But only if they have fallen behind the training rows by this share of the likelihood, which noise does not explain.
GAP_OF_OVERFITTING = 0.02


def scoring_work(num_steps: int, step_work: float) -> float:
    """A tenth of the work of the steps that the score serves, or what is too little to notice."""
    return max(0.1 * num_steps * step_work, 2e6)


def rows_to_score(graph: Graph, rows: Rows, work: float) -> int:
    """As many as the work allows. A row with a closed form takes a share of a sweep, and any other a bridge."""
    needs_bridge = graph.hidden_units_are_linked or (rows.values[:1000] < 0).any()
    work_of_a_row = graph.topology.sweep_work * (4 if needs_bridge else 1 / 32) + 30 * len(graph.labels)
    return max(128 if needs_bridge else 1000, int(work / work_of_a_row))


def witness_stride(num_steps: int) -> float:
    """A score that serves more steps can afford a finer bridge."""
    return float(np.clip(2.5 / math.sqrt(num_steps), 0.02, 0.5))


# The last score has this many islands for each component, since only their differences show a heavy tail. From the
# chains' family tree alone, its 95% interval can miss an exact log Z half of the time.
ISLANDS_OF_A_FINAL_SCORE = 2


# The penalty

# A Gaussian prior of standard deviation 22, which keeps weights finite and little else.
WIDE_PRIOR_PRECISION = 0.002
# With more observations than this for each parameter, overfitting costs under 1/30 nat, so none is held out.
OBSERVATIONS_PER_PARAMETER = 15
# The held-out rows rejoin for the rest of the run, which is long enough to learn them as well as the others.
SHARE_OF_STEPS_FOR_TUNING = 0.5
# Each tuning compares this many blocks of each set of rows.
BLOCKS_TO_TUNE_ON = 16
# A gap that the held-out rows cannot resolve is as likely to be anywhere within its error, so on average half way.
LEAST_GAP_IN_STANDARD_ERRORS = 0.5
# No centred moment is above 1/4, so this penalty holds every weight near zero.
MOST_PENALTY = 100.0


def held_out_share(observations: float) -> float:
    """The usual 15%, but no more than 10,000 observations, and at least 16 or a third."""
    return max(min(0.15, 10_000 / observations), min(1 / 3, 16 / observations))


def least_tuned_precision(held_out: float) -> float:
    """Held-out rows can be easy ones by chance, the more so the fewer they are. So the prior has a widest form."""
    return 0.05 + 4 / max(1.0, held_out)


def least_plain_count(*, is_tuned: bool) -> float:
    """A rarer column's mean is smoothed as that of independent units is. Past ten, that would change it by under 5%.

    Where nothing is tuned, only a constant column is smoothed, since its bias would have no bound.
    """
    return 10 if is_tuned else 1e-30


def tuning_interval(num_steps: int) -> int:
    """About a hundred tunings reach the balance from far below. Each costs a few steps."""
    return int(np.clip(SHARE_OF_STEPS_FOR_TUNING * num_steps / 100, 5, 50))


def tuning_gain(tunings: int) -> float:
    """A slow average, since single batches are noisy and the weights need time to follow."""
    return float(np.clip(5 / (tunings + 1), 0.01, 0.1))


# Hidden units

# A visible unit begins with about this many of its hidden neighbours on. Hundreds of coin flips would drown what any
# one of them says, so a wide layer begins sparse (Hinton, 2012).
HIDDEN_NEIGHBOURS_ON = 20
# Live units' norms lie within a few times each other, and dead ones far below.
NORM_OF_A_DEAD_UNIT = 0.05
# A revived unit differs from its donor by this share of a weight, and has the rest of the round to find a role.
SPREAD_BETWEEN_TWINS, REVIVE_UNTIL = 0.2, 0.6

# In a search, enough for each of a few units to be tried several times, and for a try to settle.
TRIES_OF_A_SEARCH, STEPS_PER_TRY = 36, 200
# A try that is this much worse is still kept, so that the search can cross a plateau.
LOSS_TOLERATED_IN_A_TRY = 0.05


# Batches of reads

# Where reads alone drive learning, a batch serves up to this many updates, while this share of it is effective,
# and until log p of the data's rows has changed with this spread. One update may take a tenth of that way.
STEPS_PER_SUBMISSION, LEAST_EFFECTIVE_SHARE, REACH_OF_A_BATCH, REACH_WITH_READS = 100, 0.2, 2.0, 0.2
# Each programming of a device has errors of its own, so the last few batches are used together.
POOLED_BATCHES = 4
# Where reads seed chains, the end of the run is local, so that a device's bias has time to wear off.
SHARE_OF_STEPS_WITH_SUBMISSIONS = 0.7
# An annealer has up to this many batches on their way. More would hide more of the wait, but come from an older model.
BATCHES_IN_FLIGHT, SWEEPS_TO_CATCH_UP = 6, 16
# Where the optimiser is not ours, a paid batch serves at least this many steps on average.
STEPS_PER_EXTERNAL_SUBMISSION = 100
# A budget that cannot pay for this many batches is refused.
FEWEST_SUBMISSIONS = 4
# Reads at under a quarter of the β that was asked for are mostly noise. One such batch may be a passing fault.
LEAST_USEFUL_BETA, MOST_UNRELATED_BATCHES = 0.25, 2
# A batch has the fewest reads if they are dear, the most if they are nearly free, and the last if they cost only time.
FEWEST_READS, MOST_READS, READS_OF_A_FREE_SAMPLER = 256, 30_000, 2000


def submissions(graph: Graph, *, seeds_chains: bool, is_paid: bool) -> int:
    """Reads alone must cover the whole way, a batch's reach at a time, and it is longer with more parameters.

    Where they cost only time, there are twice as many.
    """
    if seeds_chains:
        return 20 if graph.hidden else 6
    size = math.sqrt(graph.topology.num_units + graph.topology.num_links)
    batches = round(max(20, 2.4 * size) if graph.hidden else max(8, 1.2 * size))
    return batches if is_paid else 2 * batches


def fair_price(programming_seconds: float) -> float:
    """Programming is a fixed cost, so reads are nearly free until they cost a fair part of it, or 12 ms."""
    return programming_seconds + max(0.3 * programming_seconds, 0.012)
