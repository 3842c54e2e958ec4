"""BLAS gets its threads back, whichever thread is the last to finish."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bayesglm.data.design.threads import single_threaded_blas


def counts():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture
def two_threads():
    """Set as an environment variable sets them: no thread of Python holds a limit."""
    limit = threadpool_limits(2, "blas")
    with threadpool_limits():
        pass
    yield
    with limit:
        pass


@pytest.mark.usefixtures("two_threads")
def test_the_first_to_come_need_not_be_the_last_to_leave():
    if {
        each.get("threading_layer") for each in threadpool_info() if each["user_api"] == "blas"
    } != {"pthreads"}:
        pytest.skip("only this kind of BLAS has one count for the process")
    first, second = ExitStack(), ExitStack()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        assert one.submit(first.enter_context, single_threaded_blas()).result() == 2
        assert other.submit(second.enter_context, single_threaded_blas()).result() == 2
        one.submit(first.close).result()
        assert counts() == {1}
        other.submit(second.close).result()
        assert counts() == {2}
        with threadpool_limits(1, "blas"):  # and the user is obeyed again
            assert counts() == {1}


@pytest.mark.usefixtures("two_threads")
def test_after_an_error():
    before = counts()
    with pytest.raises(KeyboardInterrupt), single_threaded_blas():
        raise KeyboardInterrupt
    assert counts() == before
