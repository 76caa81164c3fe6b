from bisect import bisect_right

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wavegauge.arrays.sorted_search import count_up_to


@given(st.integers(0, 300), st.integers(0, 40), st.integers(1, 400))
def test_both_forms_count_as_bisect_does(value_count, key_count, spread):
    rng = np.random.default_rng(spread)
    values, keys = (np.sort(rng.integers(-spread, spread, count)) for count in (value_count, key_count))
    expected = [bisect_right(values.tolist(), key) for key in keys]
    assert count_up_to.machine_code(values, keys).tolist() == expected
    assert count_up_to.stand_in(values, keys).tolist() == expected
