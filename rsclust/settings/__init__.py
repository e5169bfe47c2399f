"""Every option, declared once: its default, range and help text.

The command line, config files and the Python API are all made from these fields.
"""
