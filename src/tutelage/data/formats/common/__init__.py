"""What readers and writers of several families share."""
