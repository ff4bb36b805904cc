"""`graph`: each kind of model becomes a `Flow`, which is narrowed or collapsed, and then drawn."""
