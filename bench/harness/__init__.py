"""What every part needs: processes, timing, results and their tables."""
