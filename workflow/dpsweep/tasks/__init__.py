"""Task kinds: how examples become inputs, losses, predictions and scores."""
