"""From a model's specification to a fitted model, with its notes."""
