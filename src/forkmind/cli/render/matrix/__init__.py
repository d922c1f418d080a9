"""Shows a run of `forkmind test`: in the terminal, as JUnit XML and as Markdown."""
