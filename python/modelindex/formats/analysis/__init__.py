"""What a graph costs, and what an export should not hold. All of it is written against the one graph type."""
