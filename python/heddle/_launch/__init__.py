"""`hd.kernel`: from a call's arguments to compiled code, by way of the front end and the caches."""
