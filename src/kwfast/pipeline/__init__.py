"""Recipes, the model, and running the stages."""
