"""The rules that the planner and the chart's hook script both obey.

The script runs in users' Ray images, so these modules do no I/O, need only the standard library of
Python 3.9, and import nothing else of raydrift. `make generate` copies them into the chart.
"""
