"""The HTTP surface: the API, behind the recording proxy."""
