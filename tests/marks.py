import pytest


def also(*cases):
    """Further cases of a test, for `make test-long`."""
    return [
        pytest.param(*each if isinstance(each, tuple) else [each], marks=pytest.mark.long) for each in cases
    ]
