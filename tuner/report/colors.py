"""The colors of the pages. Those of task phases come from the engine."""

# Each is also a CSS variable, which the dark theme in style.css may override.
COLORS = {
    "text": "#1b2430",
    "muted": "#5a6675",
    "line": "#dfe4ea",
    "before": "#8d99a8",
    "after": "#0b8062",
    "simulated": "#7446e0",
    "killed": "#a9b1bb",
    "failed": "#d92d43",
}
_CSS_VARIABLES = {color: f"var(--{name})" for name, color in COLORS.items()}


def get_css_color(color: str) -> str:
    """Return the CSS variable for `color` (#rrggbb) if the theme has one, else `color`."""
    return _CSS_VARIABLES.get(color, color)
