"""Fit every estimator of this Python's scikit-learn that takes plain data, as a set for runtime_truth.py.

python bench/sklearn_estimators.py FOLDER
"""

import pickle
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import sklearn
from sklearn.utils import all_estimators

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1], sklearn.__version__)
    folder.mkdir(parents=True)
    x, y = np.random.default_rng(0).random((20, 3)), np.arange(20) % 2
    for name, kind in all_estimators():
        with suppress(Exception):  # it needs arguments, or other data
            estimator = kind()
            few = {key: 2 for key in ("n_estimators", "max_iter") if key in estimator.get_params()}
            (folder / f"{name}.pkl").write_bytes(pickle.dumps(estimator.set_params(**few).fit(x, y)))
