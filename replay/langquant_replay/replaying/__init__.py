"""`replay`: a session's turns again, under other settings."""
