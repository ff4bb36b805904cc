"""Starting a framework in a child process, and loading a model there."""
