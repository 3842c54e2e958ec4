"""Saved results: one file of JSON and arrays, which every later release opens."""
