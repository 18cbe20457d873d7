"""Runs tasks on a Ray cluster. Only `driver` imports Ray, and it is a process of its own."""

from derain_core.cluster.client import Cluster

__all__ = ["Cluster"]
