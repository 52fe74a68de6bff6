"""What the notebooks share: opening a study, and showing and saving results."""
