import os
import signal

import pytest

# A shell ignores Ctrl-C in its background jobs, and the tests of interruption need it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def distributed():
    if os.name == "nt" and "WINEPREFIX" in os.environ:
        pytest.skip("Dask never finishes setting its clock under Wine")
    return pytest.importorskip("distributed")
