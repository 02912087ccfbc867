"""Learning a job from its reviewed documents."""
