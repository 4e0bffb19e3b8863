"""Tools for a model, and an adapter for each agent framework. All use the public API alone."""
