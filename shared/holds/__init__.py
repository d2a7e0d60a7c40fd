"""Numbers that pods and bus clients hold: rollout slots and host ports."""
