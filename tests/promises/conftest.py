import pytest

from promises.records import RELEASES
from promises.surface import in_a_copy_of


@pytest.fixture
def files(request):
    """Work in a copy of the files that a release has written."""
    with in_a_copy_of(RELEASES / request.param / "files"):
        yield
