"""One LightGBM per label, 200 trees of 12 leaves, as a whole command on inputs that are already built.

Labels are fitted side by side on all cores, which is faster than giving each model all of them.
"""

import json
import sys

import lightgbm
import numpy as np
from joblib import Parallel, delayed

data = dict(np.load(sys.argv[1]))
settings = {"objective": "binary", "num_leaves": 12, "learning_rate": 0.05, "num_threads": 1, "verbose": -1}


def fit(label):
    model = lightgbm.train(settings, lightgbm.Dataset(data["inputs"], label), num_boost_round=200)
    return model.predict(data["test"], num_threads=1) if "test" in data else len(model.model_to_string())


fitted = Parallel(n_jobs=-1, prefer="threads")(
    delayed(fit)(label) for label in data["chosen"].T.astype(float)
)
print(json.dumps(np.array(fitted).T.tolist()))
