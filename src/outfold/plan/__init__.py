"""Ops, the plan that lists them, and the backends that run it."""
