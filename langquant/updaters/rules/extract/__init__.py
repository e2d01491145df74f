"""What of an exchange is worth keeping, and in which field."""
