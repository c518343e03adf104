"""The predictors of the next action. `base` holds their contract."""
