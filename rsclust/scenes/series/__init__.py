"""Dates, periods and the filling of gaps."""
