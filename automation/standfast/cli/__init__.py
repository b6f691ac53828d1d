"""The `standfast` command."""
