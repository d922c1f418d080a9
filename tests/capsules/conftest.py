import functools

import pytest

from forkmind.capsules import bundles


@pytest.fixture
def capsules(box):
    return box.open().capsules


@pytest.fixture
def cheap_scrypt(monkeypatch):
    """The real function, run once for each distinct input."""
    monkeypatch.setattr(bundles, "_passphrase_key", functools.cache(bundles._passphrase_key))
