"""From fibers to bundles and their measures."""
