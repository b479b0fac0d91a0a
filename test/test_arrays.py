import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vla_ros.arrays import interpolated

times = st.integers(-1000, 1000)


@given(st.lists(times, min_size=1), st.sets(times, min_size=1).map(sorted), st.integers(0, 2**32))
def test_rows_are_interpolated_as_numpy_does_each_column(at, known, seed):
    rows = np.random.default_rng(seed).normal(size=(len(known), 3))
    expected = np.transpose([np.interp(at, known, column) for column in rows.T])
    np.testing.assert_allclose(interpolated(at, known, rows), expected, atol=1e-12)
