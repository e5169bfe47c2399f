"""Imagery of many dates: finding the dates, and filling the gaps that clouds leave."""
