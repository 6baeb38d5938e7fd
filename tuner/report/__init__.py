"""Reports as single HTML files that have no script and fetch nothing.

The package knows no engine: callers fill the dataclasses of `models`, and pass them to
`job_page` or `overview_page`.
"""
