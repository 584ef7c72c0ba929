"""Turn a spec into its list of trials."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bm_quantum.choice import choose_sampler
from bm_quantum.data.coding import code_for_training
from bm_quantum.data.reading import find_columns, read_data
from bm_quantum.errors import InputError
from bm_quantum.hardware.twin import NAME as CONTROL
from bm_quantum.inference.accuracy import aimed_at
from bm_quantum.learning.checkpoint import digest
from bm_quantum.limits import check_limit
from bm_quantum.model.exchange import read_model
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.research import families
from bm_quantum.research.contenders import ANNEALERS, Contender
from bm_quantum.research.spec import READING, Spec, check_choice, listed
from bm_quantum.research.structures import machine_for

MAX_TRIALS = 100_000


@dataclass(frozen=True)
class Problem:
    """A model to sample or, given `train`, an untrained one to fit. Problems of one `family` differ in size."""

    name: str
    family: str
    model: BoltzmannMachine
    train: Any = None
    validation: Any = None
    test: Any = None

    @property
    def fingerprint(self) -> str:
        tables = [_as_array(table) for table in (self.train, self.validation, self.test) if table is not None]
        return digest(self.name, self.model.parameters, self.model.graph.topology.first, *tables, *self.model.targets)


def _as_array(table: pd.DataFrame) -> np.ndarray:
    values = np.asarray(table)
    return values.astype(str) if values.dtype.hasobject else values  # the bytes of objects are their addresses


@dataclass(frozen=True)
class Trial:
    number: int
    problem: Problem
    contender: Contender
    settings: dict[str, Any]
    seed: int

    @property
    def is_metered(self) -> bool:
        return self.contender.name in ANNEALERS

    @property
    def description(self) -> dict[str, Any]:
        problem = {"problem": self.problem.name, "family": self.problem.family, "units": len(self.problem.model.labels)}
        return {"trial": self.number, **problem, "sampler": self.contender.label, **self.settings, "seed": self.seed}


def design(spec: Spec, contenders: list[Contender]) -> list[Trial]:
    """Every problem, with every sampler at each of the settings that apply to it, for every seed."""
    arms = list(_arms(spec, contenders))
    variants = sum(math.prod(len(listed(entry.get(key))) for key in ("size", "hidden")) for entry in spec.problems)
    check_limit("trials", variants * len(arms) * len(spec.seeds), MAX_TRIALS)
    problems = [
        instances
        for entry in spec.problems
        for instances in (_models(entry, spec) if spec.task == "audit" else _data_sets(entry, spec, contenders))
    ]
    for names, kind in (
        [[group[0].name for group in problems], "problems"],
        [[c.label for c in contenders], "samplers"],
    ):
        for name in (name for name in names if names.count(name) > 1):
            raise InputError(f"Two {kind} are called {name!r}; give each a label of its own.")
    # Seeds vary slowest, so an experiment that is cut short has tried everything about equally often.
    cases = itertools.product(enumerate(spec.seeds), problems, arms)
    return [
        Trial(number, group[index], arm[0], arm[1], seed) for number, ((index, seed), group, arm) in enumerate(cases)
    ]


def choose_contenders(spec: Spec, earlier_auto: str | None) -> tuple[list[Contender], str | None]:
    """Also return what "auto" stands for, which is settled once for an experiment's whole life."""
    contenders = [
        Contender(
            entry["name"], entry.get("label", entry["name"]), entry.get("arguments", {}), entry.get("options", {})
        )
        for entry in spec.samplers
    ]
    if all(contender.name != "auto" for contender in contenders):
        return contenders, None
    auto = earlier_auto or choose_sampler("auto").name
    return [replace(c, name=auto, label=f"{c.label} ({auto})") if c.name == "auto" else c for c in contenders], auto


def _arms(spec: Spec, contenders: list[Contender]) -> Iterator[tuple[Contender, dict[str, Any]]]:
    used: set[str] = set()
    controls: list[tuple[Contender, dict[str, Any]]] = []
    has_one_annealer = sum(contender.name in ANNEALERS for contender in contenders) == 1
    for contender, entry in zip(contenders, spec.samplers, strict=True):
        applicable, grid = (contender.checked_settings(spec.task), {"reads": [1000]} if spec.task == "audit" else {})
        if contender.name in ANNEALERS:
            from bm_quantum.hardware.annealer import DEFAULT_REFINE_SWEEPS

            grid["refine_sweeps"] = [contender.options.get("refine_sweeps", DEFAULT_REFINE_SWEEPS)]
        for name in entry["grid"]:
            check_choice(name, applicable, f"a setting of {contender.label}")
        grid |= {name: values for name, values in (spec.grid | entry["grid"]).items() if name in applicable}
        used |= set(applicable)
        check_limit("trials", math.prod(map(len, grid.values())), MAX_TRIALS)
        label = CONTROL if has_one_annealer else f"{CONTROL} for {contender.label}"
        for values in itertools.product(*grid.values()):
            yield contender, (settings := dict(zip(grid, values, strict=True)))
            if "anneal_schedule" in settings:
                contender.source(settings, 0, 0.0).sampler.close()  # refuses one that the device would
            # An audit of bare coin flips would tell nothing, but training does local work on any reads.
            if contender.name in ANNEALERS and (spec.task == "train" or settings["refine_sweeps"]):
                controls.append((replace(contender, label=label, is_twin=True), settings))
    for name in spec.grid.keys() - used:
        raise InputError(f"{name} in [grid] applies to none of the samplers in this {spec.task}; remove it.")
    yield from controls


def _models(entry: dict[str, Any], spec: Spec) -> Iterator[list[Problem]]:
    """Yield each problem's instances, one for each seed."""
    if "file" in entry:
        name = entry.get("label", Path(entry["file"]).name)
        yield [Problem(name, name, read_model(spec.folder / entry["file"]))] * len(spec.seeds)
        return
    kind, strength = entry.get("graph", "complete"), entry.get("strength", 1.0)
    family = entry.get("label", f"{kind} spin glass")
    for size in listed(entry["size"]):
        graph = families.family_graph(kind, size)
        models = (BoltzmannMachine.from_bqm(families.spin_glass(graph, seed, strength)) for seed in spec.seeds)
        yield [Problem(f"{family}, {len(graph)} spins", family, model) for model in models]


def _data_sets(entry: dict[str, Any], spec: Spec, contenders: list[Contender]) -> Iterator[list[Problem]]:
    structure, hidden = entry.get("structure"), entry.get("hidden")
    if structure == "deep":
        # Its list of sizes is one machine's layers, unless it holds lists.
        structure, hidden = None, hidden if isinstance(listed(hidden)[0], list) else [hidden]
    qpu = _device_of(contenders) if structure == "native" else None
    for size, layers in itertools.product(listed(entry.get("size")), listed(hidden)):
        family, train, test, targets = _tables(entry, spec, size)
        sizes = None if layers is None else listed(layers)
        model = machine_for(train, structure, sizes, targets, entry.get("copies"), qpu)
        model, coded = code_for_training(model, train)
        model = aimed_at(model, targets, coded.rows)
        others = {"test": test} | {
            part: read_data(spec.folder / entry[part], threshold=entry.get("threshold"), model=model)
            for part in ("validation", "test")
            if part in entry
        }
        shape = [structure, f"{'+'.join(map(str, sizes))} hidden" if sizes and any(sizes) else None]
        name = ", ".join(filter(None, [family, *shape]))
        yield [Problem(name, family, model, train, **others)] * len(spec.seeds)
    if qpu is not None:
        qpu.close()


def _tables(entry: dict[str, Any], spec: Spec, size: int) -> tuple[str, pd.DataFrame, pd.DataFrame | None, list[Any]]:
    """The family's name, the training rows, any test rows that come with them, and the columns to predict."""
    test, targets = None, entry.get("targets", [])
    if "file" in entry:
        family = entry.get("label", Path(entry["file"]).name)
        train = read_data(spec.folder / entry["file"], **{name: entry[name] for name in READING if name in entry})
    elif entry["family"] == "digits":
        family, (train, test) = entry.get("label", "digits"), families.digits()
        targets = targets or families.DIGIT_LABELS
    else:
        family = f"{entry.get('label', 'bars and stripes')} {size}×{size}"
        train = pd.DataFrame(families.bars_and_stripes(size))
    return family, train, test, find_columns(train, targets)


def _device_of(contenders: list[Contender]) -> Any:
    for contender in contenders:
        if contender.name in ANNEALERS:
            return contender.source({}, 0, 0.0).sampler
    raise InputError('A native machine takes its graph from the first "qpu" or "simulated-qpu" among the samplers.')
