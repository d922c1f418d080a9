"""Bisect: finding the step that spoiled a run, by rerunning its program with fresh answers from a step on."""
