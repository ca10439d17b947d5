"""Reinforcement learning from demonstrations."""
