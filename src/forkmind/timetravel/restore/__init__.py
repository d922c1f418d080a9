"""Copies of a run's workspace, for a rerun to work in.

`sources` finds today's folder. `layout` decides what each path of a copy holds, `writing` puts that on disk, and
`repository` gives it a git repository of its own. `copies` does those in turn, and shows the copy at the original path.
"""
