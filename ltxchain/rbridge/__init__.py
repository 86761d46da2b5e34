"""The R package's worker: a Python process with R embedded in it, through rpy2.

R writes call number N to `N.request` in its own serialisation. Here rpy2 reads it as R objects, and builds the R result
or condition that goes to `N.reply`. Only short lines cross the pipes: see `channel`.
"""
