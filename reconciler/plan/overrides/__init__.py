"""What `scale` asks for, and what its end gives back."""
