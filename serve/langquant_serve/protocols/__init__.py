"""What clients and model servers say, and the one form in which the proxy holds it. No session is reached from here."""
