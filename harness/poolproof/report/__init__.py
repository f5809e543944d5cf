"""A result, shown: on the terminal and as JSON, JUnit, Markdown and HTML."""
