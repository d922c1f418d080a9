"""The HTTP side of recording: who may call, which provider a request is for, and the server."""
