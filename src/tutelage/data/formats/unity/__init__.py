"""The .demo files of Unity's ML-Agents."""
