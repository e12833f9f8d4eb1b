"""The estimators for tables. Run as prediction:tables."""

import numpy as np

from benchmarks.harness import SHARED, header, row
from benchmarks.prediction_mnist import SEEDS, mean_and_error

_COLUMNS = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race "
    "sex capital_gain capital_loss hours_per_week native_country income"
)


def read_adult(folder):
    import pandas as pd

    options = {"names": _COLUMNS.split(), "skipinitialspace": True, "comment": "|"}
    parts = [pd.read_csv(folder / f"adult.{part}.gz", **options) for part in ("data", "test")]
    return [part.assign(income=part.income.str.startswith(">").astype(int)) for part in parts]


def skew(people, agreement, rng):
    """The largest sample with equal classes in which male matches high income this often."""
    agrees = (people.sex == "Male") == (people.income == 1)
    cells = people.groupby([people.income, agrees]).indices
    shares = {key: agreement if key[1] else 1 - agreement for key in cells}
    size = min(len(cells[key]) / shares[key] for key in cells)
    rows = [rng.choice(cells[key], int(size * shares[key]), replace=False) for key in cells]
    return people.iloc[rng.permutation(np.concatenate(rows))]


def flipped_adult(adult, seed, agreements=(0.9, 0.8)):
    import pandas as pd

    rng = np.random.default_rng(seed)
    half = rng.permutation(len(adult[0])) % 2
    parts = [skew(adult[0][half == k], p, rng).assign(site=k) for k, p in enumerate(agreements)]
    return pd.concat(parts), skew(adult[1], 0.1, rng)


def _frames(shift, seed):
    import pandas as pd

    from whyfor.prediction import datasets

    task = datasets.slabs(shift, 3_000, seed=seed)
    return [
        pd.DataFrame(rows.inputs, columns=["position", "attribute"]).assign(
            label=rows.labels, site=rows.attributes["environment"]
        )
        for rows in (task.train, task.test)
    ]


def _compare(train, test, label, attribute, shift):
    import whyfor as wf

    inputs = [name for name in train.columns if name not in (label, "site")]

    def score(columns, shift):
        constraints = wf.constraints({attribute: shift}, label=label, environment="site")
        model = wf.StableClassifier(constraints)
        model.fit(train[columns], train[label], attributes=train[[attribute, "site"]])
        return model.score(test[columns], test[label]), model.remedies_[attribute].action

    # An attribute declared independent gets no remedy, which leaves the same trees untreated.
    others = [name for name in inputs if name != attribute]
    return score(inputs, "independent")[0], score(others, "independent")[0], *score(inputs, shift)


def tables():
    adult = read_adult(SHARED / "adult")
    cases = {
        "Adult, flipped": lambda s: (*flipped_adult(adult, s), "income", "sex", "causal"),
        "Adult, 99% agreement": lambda s: (
            *flipped_adult(adult, s, (0.99, 0.99)),
            "income",
            "sex",
            "causal",
        ),
        "Adult, no overlap": lambda s: (
            *_without_overlap(*flipped_adult(adult, s)),
            "income",
            "sex",
            "causal",
        ),
    }
    for shift in ("causal", "selected", "confounded"):
        cases[f"Slabs, {shift}"] = lambda s, k=shift: (*_frames(k, s), "label", "attribute", k)
    header("Data", "Plain", "Without the column", "StableClassifier", "Remedy")
    for title, case in cases.items():
        *scores, remedies = zip(*(_compare(*case(seed)) for seed in SEEDS), strict=True)
        row(title, *map(mean_and_error, scores), ", ".join(sorted(set(remedies))))


def _without_overlap(train, test):
    return train[(train.sex == "Male") | (train.income == 0)], test
