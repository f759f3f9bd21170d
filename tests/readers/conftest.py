import pytest

from stablerep import load_problem


@pytest.fixture
def from_log(tmp_path):
    def load(text, policy=None):
        (tmp_path / "log.csv").write_bytes(text.encode())
        (tmp_path / "policy.csv").write_bytes((policy or "").encode())
        target = {"file": tmp_path / "policy.csv"} if policy else {}
        return load_problem(tmp_path / "log.csv", target=target)

    return load
