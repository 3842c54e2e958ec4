"""Tables, their formats, and plots."""
