"""Recording a program's web requests, through a forward proxy that serves one run.

- `connections` reads a client's connection, and `tunnels` opens each CONNECT with a certificate from `authority`.
- `traffic` decides what becomes of a request. `credentials` says what may be stored of it.
- `variables` points a program at the proxy.
"""
