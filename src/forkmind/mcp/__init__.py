"""The MCP server: ForkMind's features as tools, with results cut to fit a model's window."""
