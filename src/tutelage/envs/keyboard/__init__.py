"""Recording a person who plays by keyboard."""
