from numba.core import caching

from synthgen.common.compiling import compiled, kernel


def double(number):
    return 2 * number


def test_functions_compile_where_no_cache_can_be_written(monkeypatch):
    def refuse(locator):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert kernel(double)(2) == compiled(double)(2) == 4
