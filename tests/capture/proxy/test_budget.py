"""The budget lends room in order, and gets all of it back however a request ends."""

import asyncio

import pytest

from forkmind.capture.proxy.budget import BodyBudget, BusyError

MIB = 1 << 20


@pytest.fixture
def budget(box):
    box.configure_project("[bodies]\nbudget_mib = 8\nwait_s = 20")
    return BodyBudget(box.settings())


async def asking(budget, size):
    """Returns a task that has asked for room, and has it if it is done."""
    task = asyncio.create_task(budget.reserve(size))
    await asyncio.sleep(0)
    return task


def test_a_body_waits_until_enough_is_given_back(budget):
    async def scenario():
        first = await budget.reserve(8 * MIB)
        second = await asking(budget, 4 * MIB)
        assert not second.done()
        first.shrink_to(4 * MIB)
        await second

    asyncio.run(scenario())


def test_a_later_body_does_not_overtake_one_that_waits(budget):
    async def scenario():
        await budget.reserve(4 * MIB)
        earlier = await asking(budget, 8 * MIB)
        later = await asking(budget, 2 * MIB)
        assert not later.done()
        earlier.cancel()
        await later

    asyncio.run(scenario())


def test_room_granted_to_a_cancelled_request_comes_back(budget):
    async def scenario():
        first = await budget.reserve(8 * MIB)
        second = await asking(budget, 8 * MIB)
        second.cancel()
        first.shrink_to(0)
        await budget.reserve(8 * MIB)

    asyncio.run(scenario())


def test_small_bodies_have_a_bound_too(box):
    box.configure_user("[bodies]\nwait_s = 0")
    box.configure_project("[bodies]\nbudget_mib = 1")
    budget = BodyBudget(box.settings())

    async def scenario():
        await budget.reserve(MIB)
        await budget.reserve(1)

    with pytest.raises(BusyError):
        asyncio.run(scenario())
