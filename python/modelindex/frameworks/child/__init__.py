"""What runs in the frameworks' Python: 3.7 or later, with no modelindex, and for torch perhaps no numpy."""
