"""Numbers, names and tables as text, HTML and JSON. A user's text always stays text."""
