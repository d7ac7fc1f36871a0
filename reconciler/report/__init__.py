"""Views of what a run did, and sending them."""
