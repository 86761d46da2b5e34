"""The studio: a page on which a script is edited and watched. It runs beside the script, as a client of a server."""
