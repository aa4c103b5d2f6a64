"""What every layer needs: errors, warnings, progress, threads and compiled kernels."""
