"""Problems that no patch can mend."""
