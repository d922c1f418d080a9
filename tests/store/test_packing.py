"""Bytes come back from their stored form as they went in."""

import pytest

from forkmind.store.packing import CompressedBody, unpack


@pytest.mark.parametrize("size", [0, 10, 300, 500_000])
def test_a_compressed_body_gives_back_the_chunks_that_it_took(size):
    data = bytes(n * n % 251 for n in range(size))
    body = CompressedBody()
    for start in range(0, size, 999):
        body.add(data[start : start + 999])
    assert bytes(body) == data
    assert unpack(body.packed()) == data
