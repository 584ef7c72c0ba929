"""Turn a spec into its list of trials."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bm_quantum.choice import choose_sampler
from bm_quantum.data.coding import code_for
from bm_quantum.data.reading import read_data
from bm_quantum.errors import InputError
from bm_quantum.learning.checkpoint import digest
from bm_quantum.limits import check_count, check_limit
from bm_quantum.model.exchange import read_model
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.research import families
from bm_quantum.research.contenders import ANNEALERS, CONTROL, Contender
from bm_quantum.research.spec import Spec, check_choice, listed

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
        tables = [np.asarray(table) for table in (self.train, self.validation, self.test) if table is not None]
        return digest(self.name, self.model.parameters, self.model.graph.topology.first, *tables)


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
    build = _models if spec.task == "audit" else _data_sets
    problems = [instances for entry in spec.problems for instances in build(entry, spec)]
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
    controls: list[dict[str, Any]] = []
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
        for values in itertools.product(*grid.values()):
            yield contender, (settings := dict(zip(grid, values, strict=True)))
            control: dict[str, Any] = {
                name: settings[name] for name in ("reads", "steps", "refine_sweeps") if name in settings
            }
            if settings.get("refine_sweeps") and control not in controls:
                controls.append(control)
    for name in spec.grid.keys() - used:
        raise InputError(f"{name} in [grid] applies to none of the samplers in this {spec.task}; remove it.")
    yield from ((Contender(CONTROL, CONTROL), control) for control in controls)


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


def _data_sets(entry: dict[str, Any], spec: Spec) -> Iterator[list[Problem]]:
    for size, hidden in itertools.product(listed(entry.get("size")), listed(entry.get("hidden", 0))):
        if "file" in entry:
            family, threshold = entry.get("label", Path(entry["file"]).name), entry.get("threshold")
            train: Any = read_data(spec.folder / entry["file"], columns=entry.get("columns"), threshold=threshold)
        else:
            family, train = (f"{entry.get('label', 'bars and stripes')} {size}×{size}", families.bars_and_stripes(size))
        visible = list(getattr(train, "columns", range(train.shape[1])))
        kind = (
            BoltzmannMachine.restricted if check_count("hidden", hidden, least=0) else BoltzmannMachine.fully_connected
        )
        model = kind(visible, hidden)
        model = model.with_parameters(model.parameters, coding=code_for(model, train).coding)
        others = {
            part: read_data(spec.folder / entry[part], threshold=threshold, model=model)
            for part in ("validation", "test")
            if part in entry
        }
        name = f"{family}, {hidden} hidden" if hidden else family
        yield [Problem(name, family, model, train, **others)] * len(spec.seeds)
