"""Learning from new outcomes without refitting."""
