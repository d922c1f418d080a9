"""`make agents`: records real third-party agents against a scripted provider, and reruns them offline."""
