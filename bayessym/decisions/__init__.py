"""`choose`, and whatever else must be settled before a model can be asked anything."""
