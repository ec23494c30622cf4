"""Three small sample tables, from scikit-learn's bundled copies."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gran_gpu.errors import InputError

_WINE_NAMES = (
    "alcohol,malic_acid,ash,alcalinity_of_ash,magnesium,total_phenols,flavanoids,nonflavanoid_phenols,proanthocyanins,"
    "color_intensity,hue,od280/od315_of_diluted_wines,proline"
)
_NUCLEUS_FEATURES = (
    "radius,texture,perimeter,area,smoothness,compactness,concavity,concave points,symmetry,fractal dimension"
)


class _Sample(NamedTuple):
    file_name: str
    attribute_names: list[str]
    target_name: str
    classes: list[str] | list[int]
    has_header: bool = True


SAMPLES = {
    "wine": _Sample("wine_data.csv", _WINE_NAMES.split(","), "cultivar", ["class_0", "class_1", "class_2"]),
    "breast-cancer": _Sample(
        "breast_cancer.csv",
        [form.format(name) for form in ("mean {}", "{} error", "worst {}") for name in _NUCLEUS_FEATURES.split(",")],
        "diagnosis",
        ["malignant", "benign"],
    ),
    "digits": _Sample(
        "digits.csv.gz", [f"pixel_{row}_{column}" for row, column in np.ndindex(8, 8)], "digit", [*range(10)], False
    ),
}


def load_sample(name: str) -> tuple[np.ndarray, np.ndarray, list[str], str]:
    """Load a sample from scikit-learn's files, without the seconds that importing scikit-learn takes.

    Parameters
    ----------
    name : {"wine", "breast-cancer", "digits"}

    Returns
    -------
    X : numpy.ndarray of shape (objects, attributes)
    y : numpy.ndarray of shape (objects,)
    attribute_names : list of str
    target_name : str

    Examples
    --------
    >>> load_sample("wine")[0].shape
    (178, 13)
    """
    if name not in SAMPLES:
        raise InputError(f"The sample is {name!r}, but must be one of {', '.join(map(repr, SAMPLES))}.")
    sample, package = SAMPLES[name], find_spec("sklearn")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("The samples come with scikit-learn, which is not installed.", name="sklearn")
    path = Path(package.origin).parent / "datasets" / "data" / sample.file_name
    cells = np.loadtxt(path, delimiter=",", skiprows=int(sample.has_header))
    y = np.array(sample.classes)[cells[:, -1].astype(int)]
    return cells[:, :-1], y, list(sample.attribute_names), sample.target_name
