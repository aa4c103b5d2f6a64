"""What the panels and the views of one window share: the case, the view state and the tasks."""
