"""A run behind HTTP. Only `app` and `server` need the extra `serve`."""
