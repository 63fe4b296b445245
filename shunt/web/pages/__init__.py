"""A module for each page. It gathers what the template of the same name shows."""
