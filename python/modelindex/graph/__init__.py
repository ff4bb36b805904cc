"""`graph`: a model's graphs or its module tree become a `Flow`, which is narrowed or collapsed, and then drawn."""
