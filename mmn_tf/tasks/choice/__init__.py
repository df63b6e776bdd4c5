"""Multiple choice: select one of several options."""
