"""What the notebooks share: opening a study, showing and saving results, and plots."""
