"""Routes for models with too many parameters for a full Hessian."""
