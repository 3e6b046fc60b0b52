"""The commands. They hold no logic, and import what they need late, to start quickly."""
