"""The chances of a question's classes for each row, to a tolerance.

A row takes the first way that meets it: exact sums, one run of chains that move between the classes, or a sum for
each class with all the care that `posterior` gives. Targets that have copies are put to the vote instead.
"""

import numpy as np
from scipy.special import softmax

from bm_quantum.data.table import GAP
from bm_quantum.inference import posterior
from bm_quantum.inference.class_chains import ClassChains
from bm_quantum.inference.exact_rows import exact_log_masses, passes
from bm_quantum.inference.posterior import Precision
from bm_quantum.inference.row_chains import BLOCKS_OF_A_ROW, FEWEST_ROWS_TO_TEST, scouts_of_rows
from bm_quantum.inference.vote import Vote
from bm_quantum.kernels import bits
from bm_quantum.kernels.lanes import ALL_LANES, LANES
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.model.targets import Question
from bm_quantum.progress import Progress
from bm_quantum.samplers.convexity import has_one_mode

# The terms that all the rows' exact sums may share, and that one may have however many rows there are.
_TERMS_OF_EXACT_SUMS, _FEWEST_TERMS_OF_A_SUM = 4e9, 2**15
_FIRST_ROUNDS, _DOUBLINGS = 2, 9
_FIRST_VOTES, _MOST_VOTES = 8, 4096


def class_chances(
    model: BoltzmannMachine, rows: np.ndarray, question: Question, precision: Precision, rng: np.random.Generator
) -> np.ndarray:
    """Shaped (rows, classes). The visible `rows` may hold anything for the question's own units."""
    targets = model.graph.targets
    if targets.copies and np.isin(question.units, targets.units).all():
        chances, errors = _by_vote(model, rows, question, precision, rng)
    else:
        chances = _by_exact_sums(model, rows, question)
        errors = np.zeros(len(rows))
        left = np.flatnonzero(np.isnan(chances[:, 0]))
        chances[left], errors[left] = _by_chains(model, rows[left], question, precision, rng)
        if len(left := np.flatnonzero(errors > precision.tolerance)):
            chances[left], errors[left] = _by_careful_sums(model, rows[left], question, precision, rng)
    precision.warn_of(errors)
    return chances


def evidence_of_runs(
    predictor: ClassChains | Vote, model: BoltzmannMachine, rows: np.ndarray, num_runs: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """For each question, that of `num_runs` independent runs on each visible row, shaped (classes, rows, runs)."""
    parts = []
    for part in passes(np.arange(len(rows)), len(model.labels) * num_runs):
        wide = np.repeat(model.graph.widen(rows[part], GAP), num_runs, axis=0)
        found = predictor.run(model.network, bits.pack(wide), bits.pack(wide, GAP), rng)
        parts.append([evidence[:, : len(wide)].reshape(len(evidence), len(part), num_runs) for evidence in found])
    return [np.concatenate(own, axis=1) for own in zip(*parts, strict=True)]


def _in_class(model: BoltzmannMachine, rows: np.ndarray, question: Question, pattern: np.ndarray | int) -> np.ndarray:
    rows = np.array(rows)
    rows[:, model.graph.columns(question.units)] = pattern
    return rows


def _by_exact_sums(model: BoltzmannMachine, rows: np.ndarray, question: Question) -> np.ndarray:
    """NaN for the rows whose sums are too long."""
    patterns = question.patterns
    most_terms = max(_TERMS_OF_EXACT_SUMS / max(1, len(rows) * len(patterns)), _FEWEST_TERMS_OF_A_SUM)
    log_masses = np.full((len(rows), len(patterns)), np.nan)
    chosen = np.arange(len(rows))
    for number, pattern in enumerate(patterns):
        log_masses[chosen, number] = exact_log_masses(
            model, _in_class(model, rows[chosen], question, pattern), most_terms
        )
        chosen = np.flatnonzero(~np.isnan(log_masses[:, number]))
    return softmax(log_masses, axis=1)


def _by_chains(
    model: BoltzmannMachine, rows: np.ndarray, question: Question, precision: Precision, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The chances, and each row's largest standard error."""
    chances, errors = np.empty((len(rows), len(question.patterns))), np.empty(len(rows))
    chains, progress = ClassChains(model.graph, [question]), Progress("Classifying")
    num_blocks = 1 if _have_one_mode(model, rows, question) else BLOCKS_OF_A_ROW
    for part in passes(np.arange(len(rows)), len(model.labels) * num_blocks * LANES):
        progress.report(f"{part[0]:,} of {len(rows):,} rows")
        wide = model.graph.widen(_in_class(model, rows[part], question, 0), GAP)
        chances[part], errors[part] = _run_until_agreed(chains, model, wide, num_blocks, precision.stderr, rng)
    return chances, errors


def _have_one_mode(model: BoltzmannMachine, rows: np.ndarray, question: Question) -> bool:
    """With the class left open. It is not worth finding out for a few rows."""
    if len(rows) < FEWEST_ROWS_TO_TEST:
        return False
    is_free = model.graph.widen(rows.min(axis=0, keepdims=True), GAP)[0] < 0
    is_exclusive = model.graph.topology.is_grouped.copy()
    is_free[question.units] = is_exclusive[question.units] = True
    return has_one_mode(model.network, is_free, is_exclusive)


def _run_until_agreed(
    chains: ClassChains,
    model: BoltzmannMachine,
    wide: np.ndarray,
    num_blocks: int,
    stderr: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Scouts start in every class. Any that stay in a class or a mode of their own show as disagreement."""
    (question,), chains_of_a_row = chains.questions, num_blocks * LANES
    patterns = question.patterns
    known, free = (np.repeat(is_set * ALL_LANES, num_blocks, axis=0) for is_set in (wide > 0, wide < 0))
    known[:, question.units] = bits.pack(patterns[rng.integers(len(patterns), size=len(known) * LANES)])
    states = scouts_of_rows(model.network, known, free, model.hints if num_blocks == BLOCKS_OF_A_ROW else None, rng)

    chances, errors = np.empty((len(wide), len(patterns))), np.empty(len(wide))
    waiting = np.arange(len(wide))

    def advance(num_rounds: int) -> np.ndarray:
        (found,) = chains.advance(model.network, states, free, rng, num_rounds)
        return found.reshape(len(patterns), len(waiting), chains_of_a_row)

    earlier = advance(_FIRST_ROUNDS)
    for doublings in range(1, 1 + _DOUBLINGS):
        latest = advance(_FIRST_ROUNDS * 2**doublings)
        chances[waiting] = latest.mean(axis=2).T
        errors[waiting] = _error_of_a_mean(earlier, latest).max(axis=0)
        is_short = errors[waiting] > stderr
        blocks = np.repeat(is_short, num_blocks)
        waiting, states, free, earlier = waiting[is_short], states[blocks], free[blocks], latest[:, is_short]
        if not len(waiting):
            break
    return chances, errors


def _error_of_a_mean(earlier: np.ndarray, latest: np.ndarray) -> np.ndarray:
    """Of `latest` over the chains, which are the last axis.

    What a chain keeps from one stretch to the next is a bias, however many chains there are. Where a share of them is
    stuck, that share is at most twice the covariance.
    """
    memory = (earlier * latest).mean(axis=-1) - earlier.mean(axis=-1) * latest.mean(axis=-1)
    return np.sqrt(latest.var(axis=-1) / latest.shape[-1]) + 2 * memory.clip(min=0)


def _by_careful_sums(
    model: BoltzmannMachine, rows: np.ndarray, question: Question, precision: Precision, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    # A chance moves by at most half the error of the log masses, so those may be twice as rough.
    rough = Precision(2 * precision.tolerance, precision.effort)
    masses = [
        posterior.log_masses(model, _in_class(model, rows, question, pattern), rough, rng)
        for pattern in question.patterns
    ]
    chances = softmax([own.values for own in masses], axis=0)
    errors = chances * (1 - chances) * [own.errors for own in masses]
    return chances.T, errors.sum(axis=0)


def _by_vote(
    model: BoltzmannMachine, rows: np.ndarray, question: Question, precision: Precision, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A close vote is taken again, twice as often each time. Runs are dear, so it stops at the tolerance itself."""
    vote, progress = Vote(model.graph, [question]), Progress("Voting")
    chances, errors = np.empty((len(rows), len(question.patterns))), np.empty(len(rows))
    for waiting in passes(np.arange(len(rows)), len(model.labels)):
        progress.report(f"{waiting[0]:,} of {len(rows):,} rows")
        scores = np.zeros((len(question.patterns), len(waiting), 0))
        while len(waiting) and scores.shape[2] < _MOST_VOTES * precision.effort:
            (more,) = evidence_of_runs(vote, model, rows[waiting], max(_FIRST_VOTES, scores.shape[2]), rng)
            scores = np.concatenate([scores, more], axis=2)
            found = vote.chances(scores.mean(axis=2))
            # To first order, a class's chance moves with its score's lead over the mean score.
            leads = scores - (found[:, :, None] * scores).sum(axis=0)
            chances[waiting] = found.T
            errors[waiting] = (found * leads.std(axis=2, ddof=1)).max(axis=0) / np.sqrt(scores.shape[2])
            is_short = errors[waiting] > precision.tolerance
            waiting, scores = waiting[is_short], scores[:, is_short]
    return chances, errors
