"""From items to a plan, and from a plan to a scene."""
