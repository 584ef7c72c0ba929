"""From what the user asked for to every number that a run needs."""

import math
from dataclasses import asdict, dataclass, fields, replace
from enum import StrEnum
from typing import Any, Literal

from bm_quantum.errors import InputError
from bm_quantum.kernels import bits
from bm_quantum.learning import defaults
from bm_quantum.learning.rows import Rows
from bm_quantum.learning.submissions import Submissions, plan_submissions
from bm_quantum.limits import MAX_READS, check_count, check_number, check_reads
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.enumeration import enumeration_of
from bm_quantum.samplers.exact import require_exact_method
from bm_quantum.samplers.source import Source


class Method(StrEnum):
    """Where the model's moments come from."""

    EXACT = "exact moments"
    CHAINS = "persistent chains"
    TEMPERED = "tempered chains"
    CONTRASTIVE = "contrastive divergence"
    SEEDED = "chains seeded by reads"
    READS = "reweighted reads"
    NONE = "no free phase"


class Penalty(StrEnum):
    """Where the L2 penalty comes from."""

    GIVEN = "given"
    PATTERNS = "slight, for a designed set of patterns"
    AMPLE_DATA = "slight, for ample data"
    VALIDATION = "tuned on the validation rows"
    HELD_OUT = "tuned on held-out rows"


@dataclass(frozen=True)
class Settings:
    """The user's choices, as `fit` documents them. None leaves the choice to the package."""

    steps: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    num_chains: int | None = None
    cd: int | None = None
    l1: float | Literal["auto"] = 0.0
    l2: float | None = None
    reach: float | None = None
    sweeps: int | None = None
    submissions: int | None = None
    search: bool = False
    generative: float | None = None

    def checked(self) -> Settings:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        values: dict[str, Any] = {"search": bool(given.pop("search", False))}
        for name, value in given.items():
            if name in ("learning_rate", "reach"):
                values[name] = check_number(name, value, positive=True)
            elif name == "l1" and isinstance(value, str):
                if value != "auto":
                    raise InputError(f'l1 must be a number or "auto", not {value!r}.')
                values[name] = value
            elif name in ("l1", "l2", "generative"):
                values[name] = check_number(name, value)
            else:
                values[name] = check_count(name, value, most=MAX_READS)
        if values.get("generative", 0) > 1:
            raise InputError(f"generative is a share of the objective, from 0 to 1, not {self.generative}.")
        return Settings(**values)


@dataclass(frozen=True)
class Recipe:
    """How a run goes. Where `fit` has a keyword of the same name, that overrides the choice.

    Attributes:
        method: Where the model's moments come from.
        steps: The planned number of updates, after any search.
        most_steps: With no hidden units the run doubles in length, up to this, until it has converged.
        learning_rate: Adam's, at its peak.
        reach: The most that one update may change log p by, as a spread in nats over rows and chains.
        batch_size: The rows behind each update.
        num_chains, sweeps: The free-running chains, and their sweeps for each update; 0 if there are none.
        submissions, num_reads: The batches from a costly sampler, and the reads in each; 0 if there are none.
        penalty: Where the L2 penalty comes from.
        l1, l2: The penalties. A tuned l2 starts here and never falls below.
        generative: The likelihood's share of the objective. The rest is the targets' conditional likelihood.
        search: Whether the run begins with a search among local optima.
        checks_convergence, finishes_exactly: Whether it is judged at `steps`, and then solved by L-BFGS.
        components: How many the mixture has from which chains are bridged.
        step_work: The estimated work of one update, of which renewal and scoring take fixed shares.
    """

    method: Method
    steps: int = 0
    most_steps: int = 0
    learning_rate: float = 0.0
    reach: float = 0.0
    batch_size: int = 0
    num_chains: int = 0
    sweeps: int = 0
    submissions: int = 0
    num_reads: int = 0
    penalty: Penalty = Penalty.GIVEN
    l1: float = 0.0
    l2: float = 0.0
    generative: float = 1.0
    search: bool = False
    checks_convergence: bool = False
    finishes_exactly: bool = False
    components: int = defaults.COMPONENTS[0]
    step_work: float = 0.0

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Recipe:
        """Each value is checked, since the file may have come from someone else."""
        values = {field.name: field.type(stored[field.name]) for field in fields(cls)}  # type: ignore[operator]
        recipe = cls(**values)
        numbers = [value for value in values.values() if not isinstance(value, str)]
        positive = (recipe.steps, recipe.reach, recipe.batch_size, recipe.step_work)
        is_valid = all(0 <= number < math.inf for number in numbers) and min(positive) > 0
        is_valid &= recipe.generative <= 1
        if not is_valid or recipe.components not in defaults.COMPONENTS or recipe.num_chains > MAX_READS:
            raise ValueError("its recipe is not valid")
        return recipe

    def __str__(self) -> str:
        length = f"{self.steps:,} steps" + (", or more until converged" if self.most_steps > self.steps else "")
        parts = [self.method.value, length, f"learning rate {self.learning_rate:.3g}", f"reach {self.reach:.3g}"]
        parts.append(f"batches of {self.batch_size:,} rows")
        if self.num_chains:
            parts.append(f"{self.num_chains:,} chains with {self.sweeps} sweeps")
        if self.submissions:
            parts.append(f"{self.submissions:,} submissions of {self.num_reads:,} reads")
        parts.append(f"l2 = {self.l2:.3g}" if self.penalty is Penalty.GIVEN else f"l2 {self.penalty.value}")
        if self.l1:
            parts.append(f"l1 = {self.l1:.3g}")
        if self.generative < 1:
            parts.append(f"for the targets, with generative = {self.generative:.3g}")
        if self.search:
            parts.append("a search among local optima first")
        return "; ".join(parts)


def choose_recipe(
    model: BoltzmannMachine,
    rows: Rows,
    validation: Rows | None,
    source: Source,
    settings: Settings,
    submissions: Submissions | None = None,
) -> Recipe:
    """`submissions` were planned already, if given. Nothing is submitted.

    Raises:
        InputError: If a setting does not suit the sampler or the machine.
        BudgetError: If the budget is too small to train at all.
    """
    has_gaps, is_designed = bool(rows.values.min() < 0), rows.is_designed()
    has_exact_moments = not model.hidden and not has_gaps
    recipe = choose_method(model, source, settings, rows.size, has_gaps=has_gaps)
    recipe = _with_targets(recipe, model, settings, has_gaps=has_gaps)
    recipe = _with_penalty(recipe, model, rows.size, is_designed, validation, settings)
    if recipe.method in (Method.SEEDED, Method.READS):
        recipe = with_submissions(recipe, model, source, settings, submissions)
    may_be_exact = source.capabilities.is_exact or (source.capabilities.may_be_exact and not _sets_chains(settings))
    is_small = enumeration_of(model.network).work <= defaults.WORK_OF_AN_EXACT_FINISH
    can_be_solved = bool(has_exact_moments and may_be_exact and is_small)
    if can_be_solved and _needs_few_steps(recipe, settings):
        step_work = defaults.WORK_AROUND_A_STEP + _work_of_exact_moments(model)
        recipe = replace(recipe, method=Method.EXACT, num_chains=0, sweeps=0, step_work=step_work)
    recipe = _with_length(recipe, model, rows.size, settings, is_designed=is_designed, can_be_solved=can_be_solved)
    reach = defaults.REACH_WITH_READS if recipe.method is Method.READS else defaults.reach(recipe.steps)
    return replace(
        recipe,
        learning_rate=settings.learning_rate or defaults.learning_rate(model.graph, recipe.steps),
        reach=settings.reach or reach,
        search=settings.search,
        components=defaults.components(rows, is_designed=is_designed),
        finishes_exactly=recipe.checks_convergence and can_be_solved,
    )


def choose_method(
    model: BoltzmannMachine, source: Source, settings: Settings, observations: float = 0, *, has_gaps: bool = False
) -> Recipe:
    """The part of a recipe that the free phase needs. Without data, it is for an optimiser that is not ours."""
    method, topology = _method(model, source, settings), model.graph.topology
    _check_settings_apply(model, source, settings, method)
    batch_size = settings.batch_size or defaults.BATCH_SIZE
    exact_rows = 0 if model.hidden or has_gaps else observations
    # Clamped moments take about two sweeps' work for each block, and the step's length two in all.
    clamped_sweeps = 0 if exact_rows else 2
    if has_gaps or model.graph.hidden_units_are_linked:
        clamped_sweeps += defaults.SWEEPS_PER_VISIT_TO_A_ROW
    work = defaults.WORK_AROUND_A_STEP + (bits.count_blocks(batch_size) * clamped_sweeps + 2) * topology.sweep_work
    if method is Method.EXACT:
        return Recipe(method, batch_size=batch_size, step_work=work + _work_of_exact_moments(model))
    if method in (Method.READS, Method.NONE):
        return Recipe(method, batch_size=batch_size, step_work=work)

    sweep_cost = source.sampler.slowness if source.capabilities.continues_chains else 1
    chains = settings.num_chains or defaults.num_chains(topology, sweep_cost, exact_rows)
    if method is Method.SEEDED and settings.num_chains:
        chains *= 2  # the user has counted reads, and a batch takes the place of half of the chains
    if method is Method.CONTRASTIVE:
        batch_size = settings.batch_size or chains
    sweeps = settings.cd or settings.sweeps or defaults.sweeps(topology, chains, sweep_cost)
    # Besides their sweeps, chains have moments and two free energies, and a ladder has a sweep and an energy a rung.
    passes = sweeps * sweep_cost + 2 + (2 * defaults.RUNGS if method is Method.TEMPERED else 0)
    work += bits.count_blocks(check_reads(chains, topology.num_units)) * passes * topology.sweep_work
    return Recipe(method, batch_size=batch_size, num_chains=chains, sweeps=sweeps, step_work=work)


def _work_of_exact_moments(model: BoltzmannMachine) -> float:
    return 4 * require_exact_method(model.network).work


def _needs_few_steps(recipe: Recipe, settings: Settings) -> bool:
    """Whether steps have only to lead up to an exact finish, so that a few exact ones are quicker than chains."""
    is_tuned = recipe.penalty in (Penalty.HELD_OUT, Penalty.VALIDATION)
    has_the_length = settings.steps in (None, defaults.STEPS_BEFORE_AN_EXACT_FINISH)
    return recipe.method is Method.CHAINS and recipe.generative == 1 and has_the_length and not is_tuned


def _method(model: BoltzmannMachine, source: Source, settings: Settings) -> Method:
    capabilities = source.capabilities
    if settings.generative == 0:
        return Method.NONE
    if capabilities.gives_batches:
        return Method.SEEDED if capabilities.is_refined else Method.READS
    if capabilities.is_exact:
        return Method.EXACT
    if capabilities.tempers:
        return Method.TEMPERED
    if settings.cd:
        return Method.CONTRASTIVE
    is_quick = enumeration_of(model.network).work <= defaults.WORK_OF_QUICK_EXACT_MOMENTS
    return Method.EXACT if capabilities.may_be_exact and is_quick and not _sets_chains(settings) else Method.CHAINS


def _sets_chains(settings: Settings) -> bool:
    return bool(settings.num_chains or settings.sweeps or settings.cd)


def _check_settings_apply(model: BoltzmannMachine, source: Source, settings: Settings, method: Method) -> None:
    """A setting that would be ignored is refused."""
    gives_batches = source.capabilities.gives_batches
    if settings.generative is not None and settings.generative < 1 and not model.targets:
        raise InputError("generative needs targets, which take the rest of the objective; name them, or leave it out.")
    if method is Method.NONE and (_sets_chains(settings) or settings.submissions):
        raise InputError("With generative=0 nothing is sampled freely; leave out cd, sweeps, chains and submissions.")
    if source.settings.get("fast_anneal"):
        raise InputError("Training learns biases, which a fast anneal cannot apply; leave out fast_anneal.")
    if settings.cd and method is not Method.CONTRASTIVE:
        raise InputError(f'cd needs a sampler that can start from the data, such as "gibbs", not {source.name}.')
    if settings.sweeps and method in (Method.EXACT, Method.READS, Method.CONTRASTIVE):
        raise InputError(f"sweeps is for persistent chains, and this run uses {method.value}; leave it out.")
    if settings.submissions and not gives_batches and not source.fallback:
        raise InputError(f'submissions is for a sampler that gives batches of reads, such as "qpu", not {source.name}.')
    if source.options and not gives_batches:
        raise InputError(f"Training drives the {source.name} sampler itself; leave out sampler_options.")
    if settings.search and (gives_batches or not model.hidden):
        raise InputError('search needs hidden units and a local sampler, such as "gibbs"; leave it out.')


def _with_targets(recipe: Recipe, model: BoltzmannMachine, settings: Settings, *, has_gaps: bool) -> Recipe:
    if not model.targets or settings.generative == 1:
        return recipe
    graph = model.graph
    generative = defaults.generative_share(graph) if settings.generative is None else settings.generative
    passes = bits.count_blocks(recipe.batch_size) * defaults.conditional_passes(graph, has_gaps=has_gaps)
    return replace(recipe, generative=generative, step_work=recipe.step_work + passes * graph.topology.sweep_work)


def _with_penalty(
    recipe: Recipe,
    model: BoltzmannMachine,
    observations: float,
    is_designed: bool,
    validation: Rows | None,
    settings: Settings,
) -> Recipe:
    # With "auto" the L1 penalty has already done its work, in choosing the model's links.
    l1 = 0.0 if settings.l1 == "auto" else settings.l1
    if settings.l2 is not None:
        return replace(recipe, penalty=Penalty.GIVEN, l1=l1, l2=settings.l2)
    if validation is not None:
        penalty, precision = Penalty.VALIDATION, defaults.least_tuned_precision(validation.size)
    elif is_designed:
        penalty, precision = Penalty.PATTERNS, defaults.WIDE_PRIOR_PRECISION
    elif observations > defaults.OBSERVATIONS_PER_PARAMETER * len(model.network.parameters):
        penalty, precision = Penalty.AMPLE_DATA, defaults.WIDE_PRIOR_PRECISION
    else:
        held_out = observations * defaults.held_out_share(observations)
        penalty, precision = Penalty.HELD_OUT, defaults.least_tuned_precision(held_out)
    return replace(recipe, penalty=penalty, l1=l1, l2=precision / observations)


def with_submissions(
    recipe: Recipe, model: BoltzmannMachine, source: Source, settings: Settings, planned: Submissions | None
) -> Recipe:
    seeds_chains = recipe.method is Method.SEEDED
    is_paid = source.meter is not None
    most_reads = recipe.num_chains // 2 if seeds_chains else defaults.MOST_READS
    wanted = settings.submissions or defaults.submissions(model.graph, seeds_chains=seeds_chains, is_paid=is_paid)
    if settings.steps and not seeds_chains and not settings.submissions:
        wanted = max(wanted, settings.steps // defaults.STEPS_PER_SUBMISSION)
    wanted = min(wanted, settings.steps or wanted)
    batches, num_reads = planned or plan_submissions(model, source, wanted, settings.num_chains, most_reads)
    if seeds_chains:
        return replace(recipe, submissions=batches, num_reads=min(num_reads, most_reads))
    work = 3 * bits.count_blocks(num_reads) * model.graph.topology.sweep_work
    return replace(recipe, submissions=batches, num_reads=num_reads, step_work=recipe.step_work + work)


def _with_length(
    recipe: Recipe,
    model: BoltzmannMachine,
    observations: float,
    settings: Settings,
    *,
    is_designed: bool,
    can_be_solved: bool,
) -> Recipe:
    """Given the length of a default run as `steps`, the recipe leads to the same run."""
    # Only where the objective is the likelihood, and has one peak, do the moments show that it has been reached.
    has_one_peak = not model.hidden and recipe.generative == 1 and recipe.method is not Method.CONTRASTIVE
    if recipe.method is Method.READS:
        steps = settings.steps or recipe.submissions * defaults.STEPS_PER_SUBMISSION
        # Reads cost too much for the run to double, but it can still say whether it has converged.
        is_whole_run = steps >= recipe.submissions * defaults.STEPS_PER_SUBMISSION
        return replace(recipe, steps=steps, most_steps=steps, checks_convergence=is_whole_run and has_one_peak)
    usual = defaults.steps(model.graph, observations, recipe.step_work, is_designed=is_designed)
    if settings.l1 == "auto" and has_one_peak:
        usual = min(usual, defaults.steps_on_chosen_links(observations))
    is_tuned = recipe.penalty in (Penalty.HELD_OUT, Penalty.VALIDATION)
    if has_one_peak and can_be_solved and recipe.method is Method.EXACT and not is_tuned:
        usual = defaults.STEPS_BEFORE_AN_EXACT_FINISH
    usual = max(usual, recipe.submissions)
    search_steps = defaults.TRIES_OF_A_SEARCH * defaults.STEPS_PER_TRY if settings.search else 0
    if settings.steps and settings.steps <= search_steps:
        raise InputError(f"The search takes {search_steps:,} steps; give more than that, or leave out steps.")
    given = settings.steps and settings.steps - search_steps
    if not has_one_peak or (given and given < usual):
        return replace(recipe, steps=given or usual, most_steps=given or usual)
    affordable = 2 * defaults.run_work(model.graph, observations) / (usual * recipe.step_work)
    doublings = min(defaults.MOST_DOUBLINGS, max(0, math.floor(math.log2(affordable))))
    return replace(recipe, steps=usual, most_steps=given or usual * 2**doublings, checks_convergence=True)
