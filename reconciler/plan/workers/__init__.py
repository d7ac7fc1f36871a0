"""Which workers a shrinking group loses."""
