"""Torque, OpenPBS and PBS Professional."""
