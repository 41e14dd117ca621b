import numpy as np
import pytest

from pi_mmdet.core.arrays import distinct_rows


@pytest.mark.parametrize(("rows", "columns"), [(0, 2), (50, 1), (500, 3), (20, 40)])
def test_distinct_rows_equal_numpys(rows, columns):
    codes = np.random.default_rng(0).integers(-1, 5, (rows, columns))
    (found, inverse), (expected, places) = distinct_rows(codes), np.unique(codes, axis=0, return_inverse=True)
    assert (found.tolist(), inverse.tolist()) == (expected.tolist(), places.ravel().tolist())
