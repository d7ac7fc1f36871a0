"""raydrift. The command line is the public interface; every module in here is internal."""

__version__ = "0.4.0"
