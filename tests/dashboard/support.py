"""Helpers that the dashboard's tests share."""


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)
