from importlib.resources import files


def query(name: str) -> str:
    return files(__package__).joinpath(f"{name}.sql").read_text("utf-8")
