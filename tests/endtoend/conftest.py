import pytest

from endtoend.watching import Watched
from support.needs import needs_docker


@pytest.fixture(params=["local", pytest.param("docker", marks=needs_docker)])
def backend(request):
    return request.param


@pytest.fixture
def watch(tmp_path):
    """Makes runs, and ends any that a failing test leaves."""
    made = []

    def make(backend="local"):
        folder = tmp_path / str(len(made))
        folder.mkdir()
        made.append(Watched(folder, backend))
        return made[-1]

    yield make
    for run in made:
        run.close()
