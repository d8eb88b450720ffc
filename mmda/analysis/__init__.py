"""Tables and figures about finished runs."""
