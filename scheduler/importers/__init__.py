"""Schedules from other schedulers. Each reader turns its source into `Entry`s, and `loading` saves them."""
