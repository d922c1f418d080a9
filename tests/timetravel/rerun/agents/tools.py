"""Tools with a side effect that a test can see."""


def _done(name):
    with open("effects.txt", "a") as effects:  # noqa: PTH123
        effects.write(f"{name}\n")
    return f"{name} done"


def verify(order: str) -> str:
    """Verify the customer."""
    return _done("verify")


def lookup(order: str) -> str:
    """Look the order up."""
    return _done("lookup")


def charge(order: str, cents: int) -> str:
    """Charge the card."""
    return _done("charge")


def refund(order: str, cents: int) -> str:
    """Refund the order."""
    return _done("refund")


TOOLS = [verify, lookup, charge, refund]
