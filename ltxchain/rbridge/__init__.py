"""The R package's own worker: a Python process with R embedded in it, through rpy2.

R writes call number N to `N.request` in its own serialisation. Here rpy2 reads it, `ltxchain.rcalls` answers it, and
rpy2 writes the answer to `N.reply`. Only short lines cross the pipes: see `channel`.
"""
