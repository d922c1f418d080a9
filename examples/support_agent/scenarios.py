"""Takes the agent through 20 scenarios, each with its own system prompt from template.txt.

python scenarios.py
"""

from pathlib import Path

from agent import serve

NAMES = ["Amara", "Bo", "Chiyo", "Dario"]
REQUESTS = [
    "Settle order {order} for ${dollars}.",
    "Pay order {order} with my saved card. It comes to ${dollars}.",
    "Order {order} is still open, at ${dollars}. Can you close it?",
    "Bill me ${dollars} for order {order}.",
    "Order {order} came late, and I am unhappy. I owe ${dollars} for it.",
]

template = Path(__file__).with_name("template.txt").read_text()
order_number = 1000
for customer_number, name in enumerate(NAMES, 1):
    system_prompt = template.format(name=name, customer=f"C-{customer_number}")
    for request in REQUESTS:
        order_number += 1
        serve(system_prompt, request.format(order=f"A-{order_number}", dollars=5 * customer_number))
