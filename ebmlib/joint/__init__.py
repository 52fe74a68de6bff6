"""The joint model on arrays. docs/joint-model.md has its equations, and how it is fitted."""
