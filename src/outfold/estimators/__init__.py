"""scikit-learn estimators for recipes, models and feature selection."""
