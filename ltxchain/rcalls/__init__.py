"""The R package's calls, read and answered alike whether they come to its own worker or to a server.

R sends its arguments as plain data (`from_r`), and gets plain data back (`to_r`). All that depends on where the call
is answered is behind `site.Site`. Nothing here imports rpy2 or torch.
"""
