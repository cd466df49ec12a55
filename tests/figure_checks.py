"""Read back what a figure shows."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text


def drawn(ax, name):
    return [artist for artist in ax.get_children() if artist.get_gid() == name]


def contour_points(ax, name):
    return np.vstack([path.vertices for each in drawn(ax, name) for path in each.get_paths()])


def marked(ax, name):
    return {tuple(point) for each in drawn(ax, name) for point in each.get_offsets().tolist()}


def words(ax):
    """All the text of the figure once it has been drawn, on one line."""
    FigureCanvasAgg(ax.figure).draw()
    return " ".join(" ".join(text.get_text() for text in ax.figure.findobj(Text)).split())


def assert_nothing_is_cut_off(ax):
    FigureCanvasAgg(ax.figure).draw()
    used, (width, height) = ax.figure.get_tightbbox(), ax.figure.get_size_inches()
    assert min(used.x0, used.y0, width - used.x1, height - used.y1) > -0.01
    assert ax.get_position().width * width > 1.2
    assert ax.get_position().height * height > 1
