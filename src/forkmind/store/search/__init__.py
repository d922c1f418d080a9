"""The search index: storing passages of text, and finding those that hold a substring."""
