"""SampleSets as the JSON that `dimod.SampleSet.from_serializable` reads."""

import json

import dimod

from bm_quantum.limits import MAX_SAMPLE_VALUES, MAX_UNPACKED_BYTES, check_limit
from bm_quantum.storage import PathLike, atomic_write, reading


def write_sampleset(sampleset: dimod.SampleSet, path: PathLike) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(sampleset.to_serializable()).encode())


def read_sampleset_file(path: PathLike) -> dimod.SampleSet:
    with reading(path, "SampleSet") as file:
        check_limit("bytes", file.seek(0, 2), MAX_UNPACKED_BYTES)
        file.seek(0)
        content = json.load(file)
        check_limit("sampled values", content["num_rows"] * content["num_variables"], MAX_SAMPLE_VALUES)
        # dimod allocates by the types that the file names.
        kinds = [
            content["sample_type"],
            *(array["data_type"] for array in (content["sample_data"], *content["vectors"].values())),
        ]
        if not all(kind.startswith(("int", "uint", "float", "bool")) and kind.isalnum() for kind in kinds):
            raise ValueError("it holds arrays that are not numbers")
        return dimod.SampleSet.from_serializable(content | {"info": {}})
