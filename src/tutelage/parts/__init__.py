"""What Learners and the other parts must offer, and the mechanisms that they share."""
