"""Recipes: which systems a model has, and how they are fused."""
