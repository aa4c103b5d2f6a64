"""What a segmentation remembers: the user's decisions, the bundles they gave, and the way back."""
