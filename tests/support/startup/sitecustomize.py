"""For the programs that tests start. Most of their time goes on importing SDKs, and a third of that on collecting."""

import gc

gc.set_threshold(500_000)
