"""What every other part uses: errors, events, paths, files and hashes. It knows nothing of films."""
