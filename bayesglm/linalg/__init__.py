"""Matrices known by their structure, and rules of quadrature."""
