import ast
import inspect
import itertools
import sys
import tomllib

from processes import ROOT

import bm_quantum as bmq

LAYERS = (
    "errors limits progress storage formats folders kernels model data samplers diagnostics hardware simulator testing "
    "choice sampling native inference learning interactions drawing plots reports research sklearn torch cli __main__"
)


def test_imports_point_one_way():
    rank = {name: index for index, name in enumerate(LAYERS.split())}
    upward = []
    for path in set((ROOT / "bm_quantum").rglob("*.py")) - {ROOT / "bm_quantum" / "__init__.py"}:
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("bm_quantum"):
                targets = node.module.split(".")[1:2] or [
                    name.name for name in node.names if name.name != "__version__"
                ]
                upward += [(path.name, target) for target in targets if rank[target] > rank[own]]
    assert upward == []


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in (*bmq.__all__, *bmq.plots.__all__) if f"`{name}" not in reference] == []
    assert all(getattr(bmq, name).__doc__ for name in bmq.__all__)


def test_every_public_signature_can_be_inspected():
    public = [getattr(module, name) for module in (bmq, bmq.plots) for name in module.__all__]
    assert all(inspect.signature(each).parameters for each in public if inspect.isfunction(each))


def test_every_imported_package_is_declared_with_a_floor():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = [*project["dependencies"], *itertools.chain(*project["optional-dependencies"].values())]
    declared = {requirement.split(">=")[0] for requirement in requirements if ">=" in requirement}
    imported = set()
    for path in (ROOT / "bm_quantum").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [name.name for name in node.names]
                imported |= {"-".join(module.split(".")[: 1 + module.startswith("dwave.")]) for module in modules}
    renamed = {"dwave-cloud": "dwave-cloud-client", "sklearn": "scikit-learn", "python_calamine": "python-calamine"}
    needed = {renamed.get(name, name) for name in imported - sys.stdlib_module_names - {"bm_quantum"}}
    assert needed - declared == set()
