import pytest

from bt_decision.cases import ReadOptions, read_cases


@pytest.fixture
def save(tmp_path):
    def save(content, name="cases.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    """The rows of a file with this content."""

    def read(content, model, name="cases.csv", id_field=None, keep=(), **options):
        path, options = save(content, name), ReadOptions(**options)
        return list(read_cases(path, model, id_field=id_field, keep=keep, options=options))

    return read
