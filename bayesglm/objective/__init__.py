"""A posterior for any log density."""
