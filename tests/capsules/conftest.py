"""Fixtures for capsules: the project's, its replicas, and a second project."""

import functools

import pytest

from forkmind.capsules import bundles
from tests.support.sandbox import Sandbox


@pytest.fixture
def capsules(box):
    return box.open().capsules


@pytest.fixture
def cheap_scrypt(monkeypatch):
    """The real function, run once for each distinct input."""
    monkeypatch.setattr(bundles, "passphrase_key", functools.cache(bundles.passphrase_key))


@pytest.fixture
def replica(box, capsules):
    capsules.add_replica(box.home / "replica")
    return box.home / "replica"


@pytest.fixture
def replicas(box, capsules):
    folders = [box.home / "a", box.home / "b"]
    for folder in folders:
        capsules.add_replica(folder)
    return folders


@pytest.fixture
def elsewhere(tmp_path, upstream):
    with Sandbox(tmp_path / "elsewhere", upstream.url) as other:
        yield other
