"""What has been learnt of a device. A folder keeps it, so that a resumed run does not pay to learn it again."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bm_quantum.hardware.thermometer import Thermometer, Tracked
from bm_quantum.storage import atomic_write, check_stamp, format_stamp, reading

VERSION = 1
FILE_NAME = "calibration.json"


@dataclass
class Calibration:
    """Each key is a digest of the working graph, the solver parameters and, but for a probe, the layout.

    Attributes:
        probes: The β of uncoupled qubits.
        thermometers: That of each layout that has run.
        intact_shares: The share of its latest rows that had no broken chain.
    """

    probes: dict[str, float] = field(default_factory=dict)
    thermometers: dict[str, Thermometer] = field(default_factory=dict)
    intact_shares: dict[str, float] = field(default_factory=dict)

    def fill_from(self, stored: Calibration) -> None:
        """Take up what `stored` holds, where nothing newer is known."""
        for thermometer in stored.thermometers.values():
            thermometer.age()
        self.probes = stored.probes | self.probes
        self.thermometers = stored.thermometers | self.thermometers
        self.intact_shares = stored.intact_shares | self.intact_shares


def write_calibration(folder: Path, calibration: Calibration, margin: float) -> None:
    content = format_stamp("calibration", VERSION) | asdict(calibration) | {"margin": margin}
    with atomic_write(folder / FILE_NAME) as file:
        file.write(json.dumps(content, indent=1).encode())


def read_calibration(folder: Path) -> tuple[Calibration, float]:
    """The calibration and the margin on prices. A folder that has neither gives an empty one, and 1."""
    path = folder / FILE_NAME
    if not path.exists():
        return Calibration(), 1.0
    with reading(path, "calibration") as file:
        content = json.load(file)
        check_stamp(path, content, "calibration", VERSION)
        probes = {key: _positive(beta) for key, beta in content["probes"].items()}
        thermometers = {key: _thermometer(stored) for key, stored in content["thermometers"].items()}
        shares = {key: float(share) for key, share in content["intact_shares"].items()}
        return Calibration(probes, thermometers, shares), _positive(content["margin"])


def _thermometer(stored: dict[str, Any]) -> Thermometer:
    local, global_share = _tracked(stored["local"]), _tracked(stored["global_share"])
    strength = None if stored["strength"] is None else _positive(stored["strength"])
    return Thermometer(_positive(stored["probed"]), local, global_share, strength)


def _tracked(stored: dict[str, float]) -> Tracked:
    return Tracked(_positive(stored["value"]), _positive(stored["variance"]))


def _positive(value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"{value} is not a positive number")
    return value
