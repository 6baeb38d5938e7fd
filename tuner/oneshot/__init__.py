"""One-shot tuning: mrtune tune and mrtune validate."""
