"""`crawl` and `forget`: from roots to a commit, on threads, worker processes or a cluster."""
