"""Reward models. Only `trainer` imports TRL."""
