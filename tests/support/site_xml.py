"""Builds site files from XML fragments, for tests of forms that mrtune's writer never produces."""

FINAL = "<final>true</final>"


def write_site_xml(path, body, prologue=""):
    """Write a `<configuration>` whose `body` starts on line 2, and return `path`."""
    namespace = 'xmlns:xi="http://www.w3.org/2001/XInclude"'
    path.write_text(f"{prologue}<configuration {namespace}>\n{body}\n</configuration>")
    return path


def render_property(name, value, extra=""):
    return f"<property><name>{name}</name><value>{value}</value>{extra}</property>"
