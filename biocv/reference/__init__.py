"""Clusters against known groups, on arrays."""
