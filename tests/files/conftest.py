import pytest


@pytest.fixture
def saved(tmp_path):
    def save(content, name="rows"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save
