"""The boundary plot. `figure` sets a `scene`, which is drawn in one, two or three dimensions."""
