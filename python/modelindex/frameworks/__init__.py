"""The commands that run a real framework, always in a child process."""
