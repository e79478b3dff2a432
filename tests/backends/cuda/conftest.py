from tests.helpers.cuda import visible_gpu  # noqa: F401
