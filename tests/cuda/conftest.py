import pytest

from edgehelmet.errors import BackendUnavailable


@pytest.fixture(scope="session")
def gpu():
    pytest.importorskip("cuda.bindings")
    from edgehelmet.cuda.driver import current_gpu

    try:
        return current_gpu()
    except BackendUnavailable as error:
        pytest.skip(f"{error}; test_emulated.py runs the kernels on the CPU")
