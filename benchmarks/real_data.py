"""The real logistic regressions that several benchmarks share."""

from sklearn.datasets import load_breast_cancer

import bayesglm as bg


def logistic_models():
    """A formula and its data, by name."""
    cancer = load_breast_cancer(as_frame=True)
    features = cancer.data.rename(columns=lambda name: name.replace(" ", "_"))
    features = (features - features.mean()) / features.std()
    return {
        "wells": (
            "switch ~ arsenic + distance + education + association",
            bg.datasets.load("wells"),
        ),
        "pima": ("diabetes ~ npreg + glu + bp + skin + bmi + ped + age", bg.datasets.load("pima")),
        "spector": ("GRADE ~ GPA + TUCE + PSI", bg.datasets.load("spector")),
        "breast_cancer": (
            "malignant ~ " + " + ".join(features),
            features.assign(malignant=1 - cancer.target),
        ),
    }
