from tests.setup.conftest import debian, doctor, gmond, tree  # noqa: F401
