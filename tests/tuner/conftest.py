import pytest

from tests.support.simulated_service import SimulatedService


@pytest.fixture
def service(tmp_path):
    with SimulatedService(tmp_path) as simulated:
        yield simulated
