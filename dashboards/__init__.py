"""The dashboard as code. Not part of the installed package."""
