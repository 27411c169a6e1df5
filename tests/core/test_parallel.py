import pytest
from threadpoolctl import threadpool_info

from kernelshift.parallel import map_threads


def test_nested_maps_keep_their_order():
    table = map_threads(lambda i: map_threads(lambda j: i * j, range(20)), range(20))
    assert table == [[i * j for j in range(20)] for i in range(20)]


def test_an_error_reaches_the_caller_and_blas_gets_its_threads_back():
    before = threadpool_info()
    with pytest.raises(ZeroDivisionError):
        map_threads(lambda i: 1 / (i - 7), range(50))
    assert threadpool_info() == before
