"""The HTML report: its `page`, the `findings` in plain words, and the `figures`."""
