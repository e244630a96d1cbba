import pytest
from station_data import Station


@pytest.fixture
def station(run, tmp_path):
    return Station(run, tmp_path)
