"""Starting a program behind a proxy of its own, and pointing model clients at that proxy.

`runs` tells a run from start to end. `routes` decides where a redirected client's calls go, and with which key.
`environment` applies that to a program that ForkMind starts, and `inprocess` to the clients in this process.
"""
