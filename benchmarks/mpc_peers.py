"""Stock scikit-learn and PyOD methods, each to be given the input that suits it best."""

import numpy as np
import pandas as pd
from pyod.models.ecod import ECOD
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from pyod.models.lof import LOF
from pyod.models.pca import PCA
from sklearn.cluster import HDBSCAN, AgglomerativeClustering, KMeans
from sklearn.mixture import GaussianMixture

MOST_CLUSTERS = 12


def views(x):
    """Raw, z-normalised and differenced input, with gaps filled."""
    x = pd.DataFrame(x).interpolate(axis=1, limit_direction="both").fillna(0.0).to_numpy()
    z = (x - x.mean(axis=1, keepdims=True)) / (x.std(axis=1, keepdims=True) + 1e-12)
    x, z = np.ascontiguousarray(x), np.ascontiguousarray(z)
    return {"raw": x, "z-normalised": z, "differenced": np.diff(x, axis=1)}


def diagonal_mixture(k, **settings):
    return GaussianMixture(k, covariance_type="diag", random_state=0, **settings)


def bic_sweep(x):
    return min((diagonal_mixture(k).fit(x) for k in range(1, MOST_CLUSTERS + 1)), key=lambda m: m.bic(x))


CLUSTERERS = {
    "KMeans given K": lambda x, k: KMeans(k, n_init=3, random_state=0).fit_predict(x),
    "Ward given K": lambda x, k: AgglomerativeClustering(k).fit_predict(x),
    "GaussianMixture given K": lambda x, k: diagonal_mixture(k, n_init=3).fit_predict(x),
    "full GaussianMixture given K": lambda x, k: GaussianMixture(k, random_state=0).fit_predict(x),
    "GaussianMixture by BIC": lambda x, k: bic_sweep(x).predict(x),
    "HDBSCAN": lambda x, k: HDBSCAN(copy=True).fit_predict(x),
}

DETECTORS = {
    "IsolationForest": lambda x: IForest(random_state=0).fit(x).decision_scores_,
    "kNN": lambda x: KNN().fit(x).decision_scores_,
    "LOF": lambda x: LOF().fit(x).decision_scores_,
    "PCA": lambda x: np.nan_to_num(PCA(n_components=0.9).fit(x).decision_scores_),
    "ECOD": lambda x: ECOD().fit(x).decision_scores_,
}
