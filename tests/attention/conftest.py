from tests.interop.conftest import light_work  # noqa: F401
