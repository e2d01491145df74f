"""The proxy, MCP and the memory page. Its public face is the routes; the Python here is internal."""

__all__: list[str] = []
