"""The pages of the dashboard and of the HTML reports."""
