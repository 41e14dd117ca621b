import pickle
import struct
from collections import OrderedDict

import numpy as np
import pytest

from pi_mmdet.io.inert_pickle import as_array, load_inert

WEIGHTS = np.linspace(-1, 1, 24, dtype="<f4").reshape(2, 3, 2, 2)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_and_containers_load(protocol):
    arrays = [WEIGHTS, WEIGHTS.T, WEIGHTS.astype(">f8"), WEIGHTS > 0, np.empty((0, 4)), np.int64(7)]
    data = pickle.dumps(OrderedDict(arrays=arrays, plain={"a": (1, "é", None, 2.5)}, tags={"x"}), protocol)
    loaded = load_inert(data, "t")
    assert loaded["plain"] == {"a": (1, "é", None, 2.5)}
    for found, expected in zip(loaded["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(as_array(found), expected)


def test_numpy_1_names_load():
    data = pickle.dumps([WEIGHTS, np.float32(2)], 3).replace(b"numpy._core", b"numpy.core")
    weights, scalar = map(as_array, load_inert(data, "t"))
    assert (weights.tolist(), scalar) == (WEIGHTS.tolist(), 2)


def test_a_python_2_pickle_of_arrays_loads():
    """Python 2 wrote both names and array contents as byte strings."""
    data = (
        b"\x80\x02}U\x05blobs}U\x07conv1_wcnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01(K\x02K\x03K\x02K\x02tcnumpy\ndtype\nU\x02f4K\x00K\x01\x87R"
        b"(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T%b%btbss."
    ) % (struct.pack("<i", WEIGHTS.nbytes), WEIGHTS.tobytes())
    np.testing.assert_array_equal(pickle.loads(data, encoding="latin-1")["blobs"]["conv1_w"], WEIGHTS)
    np.testing.assert_array_equal(as_array(load_inert(data, "t")["blobs"]["conv1_w"]), WEIGHTS)
