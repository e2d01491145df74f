"""`compare`: what each of several versions holds."""
