"""The fitting routes and the rule that chooses among them: arrays in, a posterior out."""
