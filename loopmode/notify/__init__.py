"""Alerts for an operator who is not watching."""
