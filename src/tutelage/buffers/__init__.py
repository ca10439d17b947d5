"""What batches are drawn from: demonstrations, replay and rollouts."""
