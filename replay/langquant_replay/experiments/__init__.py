"""The experiments. They need the `research` extra, so nothing imports them before it is asked for one."""
