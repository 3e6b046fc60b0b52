"""Reaching an ARC computing element through the REST interface of its A-REX service."""
