"""The search of `galsd` on NumPy and SciPy's kd-tree."""

import numpy as np
from scipy.spatial import KDTree

from rsclust.algorithms.galsd import Breeder, Genes, Scored
from rsclust.settings.methods import Galsd

# SciPy takes one cap a query, so points are queried in groups of similar caps.
GROUP = 400


class TreeSearch(Breeder):
    """The default cost for three or more features."""

    def __init__(self, features: np.ndarray, settings: Galsd) -> None:
        super().__init__(features, settings)
        self.rows, self.tree = features.T.astype(float), KDTree(self.points, leafsize=32)

    def asymmetries(self, images: np.ndarray, caps: np.ndarray) -> np.ndarray:
        found = np.empty(len(images))
        for group in np.array_split(caps.argsort(), 1 + len(caps) // GROUP):
            cap = caps[group[-1]] * 1.0001
            found[group] = self.tree.query(images[group], 2, distance_upper_bound=cap)[0].mean(1)
        return found

    def assign(self, genes: Genes) -> tuple[np.ndarray, np.ndarray]:
        values, vectors = np.linalg.eigh(genes.covariances)
        values += self.spacing**2 / values.shape[1]
        values /= np.exp(np.log(values).mean(axis=1, keepdims=True))
        whitened = (self.rows - genes.centres[:, None]) @ (vectors / np.sqrt(values)[:, None])
        factors = np.sqrt(np.einsum("knd,knd->kn", whitened, whitened)) + self.spacing
        pixels = np.arange(len(self.rows))
        labels, best = np.zeros(len(pixels), np.uint16), np.full(len(pixels), np.inf)
        for ranked in factors.argsort(axis=0):
            pixels = pixels[self.spacing * factors[ranked[pixels], pixels] < best[pixels]]
            if not pixels.size:
                break
            clusters, rows = ranked[pixels], self.rows[pixels]
            centres, axes = genes.centres[clusters], vectors[clusters, :, -1]
            feet = centres + np.einsum("nd,nd->n", rows - centres, axes)[:, None] * axes
            factor = factors[clusters, pixels]
            caps = 2 * (best[pixels] / factor - self.spacing)
            costs = (self.asymmetries(2 * feet - rows, caps) + self.spacing) * factor
            wins = costs < best[pixels]
            labels[pixels[wins]], best[pixels[wins]] = clusters[wins], costs[wins]
        return labels, best

    def evaluate(self, genes: Genes) -> Scored:
        for _ in range(2):
            labels, costs = self.assign(genes)
            refitted, sizes = self.genes_of(labels, len(genes.centres))
            if sizes.min() < 3:
                return Scored(0.0, None, genes)
            genes = refitted
        means = np.bincount(labels, costs) / sizes
        return Scored(float(np.exp(-sizes @ np.log(means) / len(labels))), None, genes)
