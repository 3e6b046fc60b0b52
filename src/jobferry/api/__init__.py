"""The Python interface, which the commands use too. Users import its names from `jobferry`."""
