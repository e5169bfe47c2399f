"""The membership kernels beside their NumPy twins."""

import numpy as np

from rsclust.kernels.centres import inverse_square_shares
from rsclust.kernels.packing import paste_layers
from rsclust.model.rule import fuzzy_memberships


def test_inverse_square_shares_are_bezdeks():
    features = np.random.default_rng(0).normal(size=(5, 700)).astype("float32")
    centres = features[:, :7].T
    distances = np.square(features - centres[:, :, None], dtype=float).sum(axis=1)
    shares = inverse_square_shares(features, centres)
    np.testing.assert_allclose(shares, fuzzy_memberships(distances, 2), rtol=1e-5, atol=1e-30)
    assert (shares.diagonal() == 1).all()


def test_a_class_without_a_band_still_counts_for_the_margin():
    rng = np.random.default_rng(0)
    found, valid = rng.random((4, 5, 37), "float32"), rng.random((5, 37)) > 0.2
    shares, margins = np.zeros((3, 8, 40), "float32"), np.zeros((1, 8, 40), "float32")
    paste_layers(found, valid, 2, 1, shares, margins)
    ranked = np.sort(found, axis=0)
    expected = np.zeros((4, 8, 40), "float32")
    expected[:, 2:7, 1:38] = np.where(valid, [*found[:3], ranked[-1] - ranked[-2]], np.nan)
    np.testing.assert_array_equal([*shares, *margins], expected)
