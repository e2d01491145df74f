"""What code can tell about text without a model. Cues are English; any script is split and compared."""
